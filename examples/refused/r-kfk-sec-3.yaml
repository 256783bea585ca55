# Violates R-KFK-SEC-3: Subscribers to personal data are listed by service account.
apiVersion: weir.dev/v1alpha1
kind: EventStream
metadata: {name: r-kfk-sec-3, namespace: orders}
spec:
  topic: orders.confirmed
  key: orderId
  partitions: 6
  pii: true
  subscribers: [analytics]
