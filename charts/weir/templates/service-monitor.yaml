{{- $monitor := .Values.metrics.serviceMonitor }}
{{- if $monitor.enabled }}
{{- if not .Values.metrics.service.enabled }}
{{- fail "metrics.serviceMonitor needs metrics.service.enabled=true." }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "weir.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "weir.labels" . | fromYaml) ($monitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ $monitor.interval }}
      # A series' `namespace` is its team's, and the pod's must not replace it.
      honorLabels: true
{{- end }}
