# The KafkaCluster and the StreamPolicy, which the platform team owns.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: weir-platform, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/fleet.git
    targetRevision: main
    path: kafka
  destination: {server: https://kubernetes.default.svc, namespace: weir}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # On a new Kubernetes cluster, the CRDs may come a little later.
    syncOptions: [SkipDryRunOnMissingResource=true]
    retry:
      limit: 10
      backoff: {duration: 10s, factor: 2, maxDuration: 1m}
