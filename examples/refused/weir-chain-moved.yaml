# Violates WEIR-CHAIN-MOVED: Moving a group to another retry chain is explicit.
# It is rejected as an update of base/weir-chain-moved.yaml.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: weir-chain-moved, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  consumers:
    - {serviceAccount: mail-service, group: mail-service-receipts}
