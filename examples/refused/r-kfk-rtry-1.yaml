# Violates R-KFK-RTRY-1: Failed records are retried with increasing delays.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-rtry-1, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  retry: {delays: [10m, 1m]}
