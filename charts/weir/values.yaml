image:
  # Required, since no image is published: where you pushed the one that weir's Dockerfile builds, without its tag.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:0a1b..., which overrides the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry-login}].
imagePullSecrets: []

# One replica writes. The others serve the webhook, and stand by.
replicas: 2

log:
  # text or json.
  format: text
  # A level, or a filter such as info,weir=debug.
  level: info

crds:
  # Install and upgrade the CRDs. They stay after an uninstall or a prune, since deleting one deletes all its objects.
  enabled: true

accounts:
  # Let weir keep each KafkaAccount's credentials in a Secret beside it. For that, it gets permission to read and write
  # every Secret in the Kubernetes cluster.
  enabled: false

kafkaToken:
  # Project a token of weir's ServiceAccount into its pods, for a KafkaCluster with `sasl.oauth.serviceAccountToken`.
  enabled: true
  # The audience that the brokers expect. weir refuses to use a token with the Kubernetes API server's audience.
  audience: kafka
  # The kubelet renews the token before it expires. Kubernetes requires at least 600.
  expirationSeconds: 3600

webhook:
  # Reject an invalid manifest at `kubectl apply`. Without the webhook, it is stored and then shows Stalled.
  enabled: true
  # The pods' port, which the API server must be able to reach.
  port: 9443
  timeoutSeconds: 3
  service:
    port: 443
  certManager:
    # Take the certificate from cert-manager. Otherwise weir generates and renews its own.
    enabled: false
    # Such as {kind: ClusterIssuer, name: company-ca}. It must fill in ca.crt. Default: a CA for this webhook alone.
    issuerRef: {}

metrics:
  # The pods' port for /metrics, /healthz and /readyz.
  port: 8080
  service:
    enabled: true
    port: 8080
    annotations: {}
  serviceMonitor:
    # Have Prometheus scrape every replica. It needs the Prometheus Operator's CRDs.
    enabled: false
    interval: 30s
    # What your Prometheus selects ServiceMonitors by, such as {release: kube-prometheus-stack}.
    labels: {}

alerts:
  # One PrometheusRule for all streams. It needs the Prometheus Operator's CRDs.
  enabled: false
  # What your Prometheus selects PrometheusRules by.
  labels: {}
  # Set this to where your teams can read that page. Each alert links to it, with # and its own name in lower case.
  runbookUrl: docs/monitoring.md
  # How often the rules are evaluated.
  interval: 30s
  # How many repairs of one object, within windows.drift, fire WeirDriftReturns.
  driftRepairs: 3
  # Prometheus durations, such as 90s or 1h30m.
  windows:
    # How long a condition must last before its alert fires. These may be 0s.
    lag: 5m
    recordsExpiring: 5m
    retriesOverdue: 5m
    notReady: 15m
    grantsExpiring: 5m
    kafkaUnreachable: 5m
    down: 5m
    # How far back dead letters and repairs are counted. The hourly threshold isn't scaled to another window.
    deadLetters: 1h
    drift: 1h
    # How long WeirRecordsLost and WeirRecordsMayBeLost keep firing after a loss is detected.
    recordsLost: 1h
    # WeirGrantsExpiring fires this long before a deleted object's ACLs are deleted.
    grantsNotice: 12h
    # How long a removed series keeps its last value. It must cover a change of leader and two scrapes.
    failover: 2m

dashboard:
  # A ConfigMap for Grafana's sidecar.
  enabled: false
  # Where the sidecar looks. Default: the release's namespace.
  namespace: ""
  # What the sidecar selects by. Set a label to null to drop it.
  labels:
    grafana_dashboard: "1"
  # Such as {grafana_folder: Kafka}.
  annotations: {}

rbac:
  # Create the roles and bindings of weir's ServiceAccount.
  create: true
  # Add weir's namespaced kinds to the built-in view, edit and admin roles.
  aggregate: true

serviceAccount:
  create: true
  # Default: the Deployment's name. Required if `create` is false.
  name: ""
  annotations: {}

# Enough for 1,000 streams. docs/performance.md has the sizing for more.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# These two meet the restricted Pod Security Standard. The user is the image's, 65532, or any that the platform assigns.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# A constraint without a labelSelector gets one for weir's pods.
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash]}
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []
priorityClassName: ""

# Further environment variables, as in a container's `env`.
env: []
podAnnotations: {}
podLabels: {}
# Labels for every object. They can't replace the chart's own.
commonLabels: {}

# What the objects' names start with. Default: the release's name, with -weir added unless it contains "weir".
fullnameOverride: ""
