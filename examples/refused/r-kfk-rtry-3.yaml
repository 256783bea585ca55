# Violates R-KFK-RTRY-3: Alert thresholds are low enough to fire.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-rtry-3, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  consumers:
    - {serviceAccount: billing-service, group: billing-service-invoices, alerts: {maxLag: 5000000}}
