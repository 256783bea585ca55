# One team's streams. Its project allows nothing cluster-scoped, so the team can't bring a StreamPolicy of its own.
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: orders, namespace: argocd}
spec:
  sourceRepos: [https://git.example.com/orders/streams.git]
  destinations:
    - {server: https://kubernetes.default.svc, namespace: orders}
  namespaceResourceWhitelist:
    - {group: weir.dev, kind: "*"}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: orders-streams, namespace: argocd}
spec:
  project: orders
  source:
    repoURL: https://git.example.com/orders/streams.git
    targetRevision: main
    path: manifests
  destination: {server: https://kubernetes.default.svc, namespace: orders}
  syncPolicy:
    # A pruned stream keeps its topics, and its ACLs for the cluster's grace period.
    automated: {prune: true, selfHeal: true}
    # On a new Kubernetes cluster, the CRDs may come a little later.
    syncOptions: [SkipDryRunOnMissingResource=true]
    retry:
      limit: 10
      backoff: {duration: 10s, factor: 2, maxDuration: 1m}
