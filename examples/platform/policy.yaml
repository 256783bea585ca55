apiVersion: weir.dev/v1alpha1
kind: StreamPolicy
metadata: {name: company}
spec:
  # Any other namespace gets the prefix `<namespace>.`.
  tenants:
    - {namespace: orders, prefixes: [orders., order-service., order-service-], maxPartitions: 600}
  limits: {minReplicas: 3, maxMessageSize: 1Mi}
  severities: {ACME-1: Warn}
  waivers:
    - {rule: R-KFK-OBX-3, namespace: orders, topic: orders.LEGACY, reason: older than the standard, until: 2027-06-30}
  rules:
    - {id: ACME-1, expression: "has(object.spec.description)", message: "describe the stream in `description`"}
