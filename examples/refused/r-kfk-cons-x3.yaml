# Violates R-KFK-CONS-X3: Each consumer has a dedicated group.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-cons-x3, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  consumers:
    - {serviceAccount: billing-service}
