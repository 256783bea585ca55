apiVersion: v1
kind: Namespace
metadata:
  name: weir
  labels: {pod-security.kubernetes.io/enforce: restricted}
  # It holds the Secrets that weir logs in to Kafka with.
  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: weir, namespace: weir}
spec:
  url: https://git.example.com/platform/weir.git
  ref: {branch: main} # Add the `commit` that your image was built from.
  interval: 1h
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: weir, namespace: weir}
spec:
  releaseName: weir
  chart:
    spec:
      chart: ./charts/weir
      sourceRef: {kind: GitRepository, name: weir}
      reconcileStrategy: Revision
  interval: 10m
  install:
    remediation: {retries: 3}
  upgrade:
    remediation: {retries: 3}
  # The CRDs are templates, so they are upgraded with no `crds` policy.
  values:
    image: {repository: registry.example.com/platform/weir}
