# A command belongs to the team that executes it, which lists its producers. Its retry chain has Spring Kafka's default names.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: payments-capture, namespace: payments}
spec:
  topic: payments.capture
  type: Command
  description: Take the money for an order.
  key: paymentId
  partitions: 3
  retention: 3d
  retry:
    delays: [10s, 1m, 10m]
    retrySuffix: -retry-{millis}
    deadLetterSuffix: -dlt
  producers:
    - {serviceAccount: checkout, namespace: orders}
  consumers:
    - serviceAccount: payment-service
      group: payment-service-captures
      concurrency: 3
      maxDowntime: 1d
      alerts: {maxLag: 1000}
---
# Written in one transaction with the offset of the command that it answers.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: payments-captured, namespace: payments}
spec:
  topic: payments.captured
  description: The money for an order has been taken.
  key: paymentId
  partitions: 3
  subscribers: [orders/checkout, analytics/revenue]
  producers:
    - {serviceAccount: payment-service, transactional: true}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: payment-service, namespace: payments}
spec: {serviceAccount: payment-service}
