# Violates R-KFK-PROD-2: Event and State streams have a key.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-prod-2, namespace: orders}
spec:
  topic: orders.confirmed
  partitions: 6
