# Violates WEIR-MESSAGE-SIZE: Message size is limited.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-message-size, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  config: {max.message.bytes: 10Mi}
