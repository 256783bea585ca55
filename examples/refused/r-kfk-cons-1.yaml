# Violates R-KFK-CONS-1: A consumer group is named after its service and purpose.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-cons-1, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  consumers:
    - {serviceAccount: billing-service, group: invoices}
