# Violates R-KFK-OBX-3: A topic name is lower-case segments separated by dots.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-obx-3, namespace: orders}
spec:
  topic: Orders_Confirmed
  key: orderId
  partitions: 6
