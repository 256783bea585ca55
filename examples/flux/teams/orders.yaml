# One team's streams. Flux applies them with `edit` in the team's namespace, so the team can't bring a StreamPolicy of
# its own.
apiVersion: v1
kind: Namespace
metadata:
  name: orders
  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: flux, namespace: orders}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: flux, namespace: orders}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: flux, namespace: orders}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: streams, namespace: orders}
spec:
  url: https://git.example.com/orders/streams.git
  ref: {branch: main}
  interval: 1m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: streams, namespace: orders}
spec:
  dependsOn: [{name: weir-platform, namespace: flux-system}]
  sourceRef: {kind: GitRepository, name: streams}
  path: ./manifests
  targetNamespace: orders
  serviceAccountName: flux
  interval: 10m
  retryInterval: 1m
  timeout: 5m
  # A pruned stream keeps its topics, and its ACLs for the cluster's grace period.
  prune: true
  # Ready once Kafka matches, so an application's Kustomization can depend on this one.
  wait: true
  # With `force`, an edit of `topic` or `cluster` would delete and recreate the stream instead of failing.
  force: false
