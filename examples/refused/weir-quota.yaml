# Violates WEIR-QUOTA: An account stays within its namespace's quotas.
apiVersion: weir.dev/v1alpha1
kind: StreamPolicy
metadata: {name: weir-quota}
spec:
  tenants:
    - {namespace: orders, prefixes: [orders.], quotas: {max: {producerByteRate: 50Mi}}}
---
apiVersion: weir.dev/v1alpha1
kind: KafkaCluster
metadata: {name: weir-quota}
spec:
  bootstrapServers: [kafka.kafka.svc:9093]
  tls: {}
  policy: weir-quota
---
apiVersion: weir.dev/v1alpha1
kind: KafkaAccount
metadata: {name: weir-quota, namespace: orders}
spec:
  cluster: weir-quota
  serviceAccount: reporting
  quotas: {producerByteRate: 100Mi}
