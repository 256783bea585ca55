apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Set here and not in an overlay, where kustomize would give the cluster-scoped kinds a namespace too.
namespace: orders
resources:
  - orders-confirmed.yaml
  - orders-shipped.yaml
