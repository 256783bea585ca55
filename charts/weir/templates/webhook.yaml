{{- if .Values.webhook.enabled }}
{{- $name := include "weir.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/component" "webhook") (include "weir.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector: {{- include "weir.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ int .Values.webhook.service.port }}, targetPort: webhook, protocol: TCP}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" . | nindent 4 }}
  {{- if .Values.webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-webhook
  {{- end }}
webhooks:
  - name: validate.weir.dev
    # {{ include "weir.certificateSource" . }} fills in the CA, so that every render is the same.
    clientConfig:
      service:
        name: {{ $name }}-webhook
        namespace: {{ .Release.Namespace | quote }}
        path: /validate
        port: {{ int .Values.webhook.service.port }}
    rules:
      - apiGroups: [weir.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [{{ include "weir.kinds" . | replace " " ", " }}]
        scope: "*"
    matchConditions:
      - {name: spec-changed, expression: "oldObject == null || object.spec != oldObject.spec"}
    # The reconciler enforces the same rules, so an unavailable webhook must not block an apply.
    failurePolicy: Ignore
    timeoutSeconds: {{ int .Values.webhook.timeoutSeconds }}
    sideEffects: None
    admissionReviewVersions: [v1]
{{- end }}
