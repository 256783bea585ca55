# The Secrets are in the operator's namespace: kafka-ca with ca.crt, and weir-admin with username and password.
apiVersion: weir.dev/v1alpha1
kind: KafkaCluster
metadata: {name: default}
spec:
  bootstrapServers: [kafka.kafka.svc:9093]
  tls:
    caSecretRef: {name: kafka-ca}
  sasl: {mechanism: SCRAM-SHA-512, secretRef: {name: weir-admin}}
  policy: company
