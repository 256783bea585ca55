{{- if .Values.metrics.service.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "weir.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/component" "metrics") (include "weir.labels" . | fromYaml) | toYaml | nindent 4 }}
  {{- with .Values.metrics.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "weir.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.metrics.service.port }}, targetPort: metrics, protocol: TCP}
{{- end }}
