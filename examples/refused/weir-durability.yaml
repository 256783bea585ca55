# Violates WEIR-DURABILITY: Production topics survive the loss of a broker.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-durability, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  replicas: 1
