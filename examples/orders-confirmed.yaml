# Four topics (the main one, two retry topics and a dead-letter queue) and twelve ACLs.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: orders-confirmed, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  retention: 7d
  producers:
    - serviceAccount: order-service
  consumers:
    - serviceAccount: billing-service
      namespace: billing
      group: billing-service-invoices
