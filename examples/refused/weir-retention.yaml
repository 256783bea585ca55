# Violates WEIR-RETENTION: Retention covers a consumer's downtime.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-retention, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  retention: 1d
  consumers:
    - {serviceAccount: billing-service, group: billing-service-invoices, maxDowntime: 3d}
