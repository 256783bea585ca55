{{- if .Values.rbac.create }}
{{- $name := include "weir.name" . }}
{{- $kinds := include "weir.kinds" . | splitList " " }}
{{- $makesCertificate := eq (include "weir.certificateSource" .) "weir" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" . | nindent 4 }}
rules:
  - apiGroups: [weir.dev]
    resources: [{{ join ", " $kinds }}]
    verbs: [list, watch]
  - apiGroups: [weir.dev]
    resources:
      {{- range $kinds }}
      - {{ . }}/status
      {{- end }}
    verbs: [patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range $kinds }}
      - {{ . }}.weir.dev
      {{- end }}
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Its UID identifies this Kubernetes cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  {{- if $makesCertificate }}
  # To fill in the CA. A list or a watch is allowed only with a field selector for this name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, update]
  {{- end }}
  {{- if .Values.accounts.enabled }}
  # Each KafkaAccount's credentials.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
rules:
  # Kubernetes can't limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [weir]
    verbs: [get, update]
  # A KafkaCluster may name any Secret here.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  {{- if $makesCertificate }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "weir.certificateSecret" . }}]
    verbs: [get, update]
  {{- end }}
{{- range $role := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $role "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "weir.serviceAccount" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
