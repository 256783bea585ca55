# Violates R-KFK-SEC-2: Each service has a dedicated principal.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-sec-2, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  producers:
    - serviceAccount: default
