# Violates R-KFK-RTRY-X3: The attempt count is bounded and reaches the last retry topic.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-rtry-x3, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  retry: {attempts: 10}
