# Violates WEIR-CONFIG: `config` holds only topic configs that have no spec field.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-config, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  config: {log.retention.ms: 86400000}
