apiVersion: v2
name: weir
description: A Kubernetes operator for Kafka event streams
type: application
version: 0.2.0
appVersion: 0.2.0
# The webhook's matchConditions and the pods' preStop sleep need 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [kafka, operator, topics, acls]
