# Counts the dead letters that an outage of the database left. Without `dryRun`, it sends them to be processed again.
apiVersion: weir.dev/v1alpha1
kind: DeadLetterReplay
metadata: {name: database-outage, namespace: billing}
spec:
  topic: orders.confirmed
  group: billing-service-invoices
  errorContains: ConnectException
  dryRun: true
