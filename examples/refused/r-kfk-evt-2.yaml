# Violates R-KFK-EVT-2: An event has a version and an envelope.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-evt-2, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  events:
    - type: order.confirmed
