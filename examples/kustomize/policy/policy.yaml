# The same policy everywhere, so that a wrong name is rejected long before production.
apiVersion: weir.dev/v1alpha1
kind: StreamPolicy
metadata: {name: company}
spec:
  tenants:
    - {namespace: orders, prefixes: [orders.], maxPartitions: 600}
