# Violates R-KFK-EVT-1: An event is named in the past tense.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-evt-1, namespace: orders}
spec:
  topic: orders.confirm
  key: orderId
  partitions: 6
