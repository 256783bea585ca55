# Violates WEIR-POLICY: A StreamPolicy is valid as a whole.
apiVersion: weir.dev/v1alpha1
kind: StreamPolicy
metadata: {name: weir-policy}
spec:
  tenants:
    - {namespace: orders, prefixes: [order]}
    - {namespace: history, prefixes: [order-history.]}
