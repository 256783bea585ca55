apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: orders-confirmed}
spec:
  topic: orders.confirmed
  description: An order was paid for and accepted.
  key: orderId
  partitions: 3
  retention: 7d
  producers:
    - serviceAccount: order-service
  consumers:
    - {serviceAccount: billing-service, namespace: billing, group: billing-service-invoices}
