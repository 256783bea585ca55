apiVersion: weir.dev/v1alpha1
kind: KafkaCluster
metadata: {name: default}
spec:
  environment: Production
  bootstrapServers: [kafka-1.example.com:9093, kafka-2.example.com:9093, kafka-3.example.com:9093]
  tls:
    caSecretRef: {name: kafka-ca}
  sasl: {mechanism: SCRAM-SHA-512, secretRef: {name: weir-admin}}
  policy: company
