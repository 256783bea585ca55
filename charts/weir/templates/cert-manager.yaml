{{- if eq (include "weir.certificateSource" .) "cert-manager" }}
{{- $name := printf "%s-webhook" (include "weir.name" .) }}
{{- $issuer := .Values.webhook.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  secretName: {{ include "weir.certificateSecret" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Always}
  issuerRef: {{- $issuer | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}
{{- if not $issuer }}
---
# A self-signed certificate would be distrusted at each renewal, before the pods have the new one. A CA stays.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: weir webhook CA
  secretName: {{ $name }}-ca
  duration: 87600h0m0s
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef:
    kind: Issuer
    name: {{ $name }}-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
