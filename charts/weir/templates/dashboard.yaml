{{- $dashboard := .Values.dashboard }}
{{- if $dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "weir.name" . }}-dashboard
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" . | fromYaml) ($dashboard.labels | default dict) | toYaml | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  weir.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
