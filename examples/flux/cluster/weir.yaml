# What Flux's own Kustomization applies. The paths are in the repository that Flux was bootstrapped from.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: weir, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./weir
  interval: 10m
  retryInterval: 1m
  timeout: 10m
  prune: true
  # A Kustomization can't depend on a HelmRelease, so this one waits for it and the next depends on this one.
  wait: true
---
# The KafkaCluster, its Secrets and the StreamPolicy. This is Ready once weir is connected to Kafka.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: weir-platform, namespace: flux-system}
spec:
  dependsOn: [{name: weir}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./kafka
  interval: 10m
  retryInterval: 1m
  timeout: 5m
  prune: true
  wait: true
---
# Each team's namespace and Kustomization. It doesn't wait, so that one team's held change fails nobody else.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: teams, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./teams
  interval: 10m
  prune: true
