# Violates WEIR-INVALID: Every value is valid.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-invalid, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  retention: 1M
