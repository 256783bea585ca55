# Violates WEIR-KAFKA: A spec stays within Kafka's limits.
# It is rejected as an update of base/weir-kafka.yaml.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-kafka, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 3
