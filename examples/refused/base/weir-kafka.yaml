apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-kafka, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
