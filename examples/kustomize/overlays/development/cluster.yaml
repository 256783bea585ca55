# Development allows plaintext and one replica, and has no grace period. This broker has no authorizer.
apiVersion: weir.dev/v1alpha1
kind: KafkaCluster
metadata: {name: default}
spec:
  environment: Development
  bootstrapServers: [kafka.development.example.com:9092]
  acls: External
  policy: company
