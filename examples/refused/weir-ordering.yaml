# Violates WEIR-ORDERING: Strict ordering excludes retry topics.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-ordering, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  ordering: Strict
  retry: {delays: [1m, 10m]}
