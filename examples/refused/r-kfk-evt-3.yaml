# Violates R-KFK-EVT-3: Schema changes only add fields.
# It is rejected as an update of base/r-kfk-evt-3.yaml.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-evt-3, namespace: orders}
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
          total: {type: string}
