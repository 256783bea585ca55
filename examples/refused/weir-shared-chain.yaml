# Violates WEIR-SHARED-CHAIN: A retry chain belongs to one consumer group.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-shared-chain, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  consumers:
    - {serviceAccount: billing-service, group: billing-service-invoices}
    - {serviceAccount: mail-service, group: mail-service-receipts, retryChain: Stream}
