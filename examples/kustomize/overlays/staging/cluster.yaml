# Staging keeps Production's rules, so that what passes here passes there.
apiVersion: weir.dev/v1alpha1
kind: KafkaCluster
metadata: {name: default}
spec:
  environment: Production
  bootstrapServers: [kafka.staging.example.com:9093]
  tls:
    caSecretRef: {name: kafka-ca}
  sasl: {mechanism: SCRAM-SHA-512, secretRef: {name: weir-admin}}
  policy: company
  gracePeriod: 1h
