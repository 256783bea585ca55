# Violates R-KFK-EVT-X3: Personal data requires a `pii` stream.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-evt-x3, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  events:
    - type: order.confirmed.v1
      schema:
        properties:
          eventId: {type: string}
          eventType: {type: string}
          occurredAt: {type: string}
          aggregateType: {type: string}
          aggregateId: {type: string}
          orderId: {type: string}
          customerEmail: {type: string}
