apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-chain-moved, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  consumers:
    - {serviceAccount: billing-service, group: billing-service-invoices}
    - {serviceAccount: mail-service, group: mail-service-receipts}
