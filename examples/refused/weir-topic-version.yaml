# Violates WEIR-TOPIC-VERSION: The version is in the event type, not the topic name.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-topic-version, namespace: orders}
spec:
  topic: orders.confirmed.v2
  key: orderId
  partitions: 6
