# The latest profile of each customer: compacted, and restricted to named accounts since it holds personal data.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: customer-profiles, namespace: customers}
spec:
  topic: customers.profile
  type: State
  description: Each customer's current contact details.
  key: customerId
  partitions: 3
  pii: true
  subscribers: [analytics/exporter]
  retry: {delays: []}
  producers:
    - serviceAccount: customer-service
  events:
    - type: customer.profile.v1
      schema:
        type: object
        properties:
          eventId: {type: string}
          eventType: {type: string}
          occurredAt: {type: string, format: date-time}
          aggregateType: {type: string}
          aggregateId: {type: string}
          customerId: {type: string}
          email: {type: string, format: email}
---
# Two groups on one stream. The first has the stream's chain, and the second gets one of its own.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: customers-registered, namespace: customers}
spec:
  topic: customers.registered
  description: A customer has signed up. It carries the id alone.
  key: customerId
  partitions: 3
  producers:
    - serviceAccount: customer-service
  consumers:
    - {serviceAccount: customer-service, group: customer-service-welcome}
    - {serviceAccount: invoicing, namespace: billing, group: invoicing-accounts}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: customer-service, namespace: customers}
spec: {serviceAccount: customer-service}
