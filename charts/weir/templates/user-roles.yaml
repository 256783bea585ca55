{{- /*
KafkaCluster and StreamPolicy are left out: teams get view and edit through a RoleBinding, which grants nothing that is
cluster-scoped. No role here names a status.
*/ -}}
{{- $name := include "weir.name" . }}
{{- if .Values.rbac.aggregate }}
{{- $kinds := include "weir.namespacedKinds" . | replace " " ", " }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "weir.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [weir.dev]
    resources: [{{ $kinds }}]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    {{- include "weir.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [weir.dev]
    resources: [{{ $kinds }}]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
{{- if .Values.accounts.enabled }}
---
# Lets a Service Binding controller follow a KafkaAccount to its Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-service-binding
  labels:
    {{- include "weir.labels" . | nindent 4 }}
    servicebinding.io/controller: "true"
rules:
  - apiGroups: [weir.dev]
    resources: [kafkaaccounts]
    verbs: [get, list, watch]
{{- end }}
