# Violates WEIR-TENANT: A namespace uses only its own prefixes.
apiVersion: weir.dev/v1alpha1
kind: StreamPolicy
metadata: {name: weir-tenant}
spec:
  tenants:
    - {namespace: orders, prefixes: [orders.]}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaCluster
metadata: {name: weir-tenant}
spec:
  bootstrapServers: [kafka.kafka.svc:9093]
  tls: {}
  policy: weir-tenant
---
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-tenant, namespace: orders}
spec:
  cluster: weir-tenant
  topic: payments.captured
  key: paymentId
  partitions: 6
