apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: invoice-issued, namespace: billing}
spec:
  topic: billing.invoice.issued
  description: An order has its invoice.
  key: invoiceId
  partitions: 3
  retention: 30d
  subscribers: ["*"]
  producers:
    - serviceAccount: invoicing
---
# Entries must stay in order, so there are no retry topics: a failed record goes straight to the dead-letter queue.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: entry-posted, namespace: billing}
spec:
  topic: billing.entry.posted
  description: A debit or a credit on a customer's account.
  key: accountId
  partitions: 3
  ordering: Strict
  retention: forever
  retry: {delays: []}
  producers:
    - serviceAccount: invoicing
  consumers:
    - {serviceAccount: invoicing, group: invoicing-balances}
---
# A subscription with delays and alerts of its own.
apiVersion: weir.dev/v1alpha1
kind: EventSubscription
metadata: {name: orders-placed, namespace: billing}
spec:
  topic: orders.placed
  serviceAccount: invoicing
  group: invoicing-orders
  retry: {delays: [30s, 5m]}
  alerts: {maxLag: 1000, maxDeadLettersPerHour: 1}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: invoicing, namespace: billing}
spec: {serviceAccount: invoicing}
