# An outbox: checkout writes each event to a table, in the order's own transaction, and Debezium sends it on.
# So the connector's account is the only producer. Its event router must name these topics, and key by the order's id.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: orders-placed, namespace: orders}
spec:
  topic: orders.placed
  description: A customer has checked out.
  key: orderId
  partitions: 3
  subscribers: [billing]
  producers:
    - serviceAccount: debezium-outbox
  events:
    - type: order.placed.v1
      schema:
        type: object
        properties:
          eventId: {type: string}
          eventType: {type: string}
          occurredAt: {type: string, format: date-time}
          aggregateType: {type: string}
          aggregateId: {type: string}
          orderId: {type: string}
          totalCents: {type: integer}
---
# From the same outbox. The owner names the other team's consumer itself, so payments needs no subscription.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: orders-cancelled, namespace: orders}
spec:
  topic: orders.cancelled
  description: An order was called off before it shipped.
  key: orderId
  partitions: 3
  producers:
    - serviceAccount: debezium-outbox
  consumers:
    - {serviceAccount: payment-service, namespace: payments, group: payment-service-refunds}
---
apiVersion: weir.dev/v1alpha1
kind: EventSubscription
metadata: {name: payments-captured, namespace: orders}
spec:
  topic: payments.captured
  serviceAccount: checkout
  group: checkout-payments
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: checkout, namespace: orders}
spec: {serviceAccount: checkout}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: debezium-outbox, namespace: orders}
spec: {serviceAccount: debezium-outbox}
