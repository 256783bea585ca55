# Violates WEIR-BUDGET: A namespace stays within its partition budget.
apiVersion: weir.dev/v1alpha1
kind: StreamPolicy
metadata: {name: weir-budget}
spec:
  tenants:
    - {namespace: orders, prefixes: [orders.], maxPartitions: 100}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaCluster
metadata: {name: weir-budget}
spec:
  bootstrapServers: [kafka.kafka.svc:9093]
  tls: {}
  policy: weir-budget
---
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-budget, namespace: orders}
spec:
  cluster: weir-budget
  topic: orders.confirmed
  key: orderId
  partitions: 48
