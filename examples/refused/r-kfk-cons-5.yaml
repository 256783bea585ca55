# Violates R-KFK-CONS-5: Consumer concurrency doesn't exceed the partition count.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-cons-5, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  consumers:
    - {serviceAccount: billing-service, group: billing-service-invoices, concurrency: 8}
