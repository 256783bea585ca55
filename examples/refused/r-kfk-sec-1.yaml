# Violates R-KFK-SEC-1: Production connections use TLS.
apiVersion: weir.dev/v1alpha1
kind: KafkaCluster
metadata: {name: r-kfk-sec-1}
spec:
  bootstrapServers: [kafka.kafka.svc:9092]
