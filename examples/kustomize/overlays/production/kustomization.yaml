apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../policy
  - cluster.yaml
patches:
  - target: {group: weir.dev, kind: EventStream, name: orders-confirmed}
    patch: |
      - {op: replace, path: /spec/partitions, value: 12}
      - {op: replace, path: /spec/retention, value: 14d}
