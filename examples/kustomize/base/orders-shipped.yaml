apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: orders-shipped}
spec:
  topic: orders.shipped
  description: An order has left the warehouse.
  key: orderId
  partitions: 3
  retention: 7d
  producers:
    - serviceAccount: order-service
  consumers:
    - {serviceAccount: mail-service, namespace: mail, group: mail-service-notices}
