apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../policy
  - cluster.yaml
patches:
  - target: {group: weir.dev, kind: EventStream}
    patch: |
      - {op: replace, path: /spec/partitions, value: 1}
