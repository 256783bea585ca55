{{- $name := include "weir.name" . }}
{{- $source := include "weir.certificateSource" . }}
{{- /* `helm upgrade --reuse-values` leaves out a default that the installed release lacks. */}}
{{- $projectsToken := (.Values.kafkaToken).enabled }}
{{- $selector := dict "matchLabels" (include "weir.selector" . | fromYaml) }}
{{- if and .Values.webhook.enabled (eq (int .Values.webhook.port) (int .Values.metrics.port)) }}
{{- fail "webhook.port and metrics.port must differ." }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector: {{- toYaml $selector | nindent 4 }}
  # A new pod is ready without the Lease, so it can start before an old one stops.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (include "weir.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "weir.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      # The links of weir's Services would be WEIR_* variables, as weir's own settings are.
      enableServiceLinks: false
      containers:
        - name: weir
          image: {{ include "weir.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --log-format={{ .Values.log.format }}
            - {{ printf "--log-level=%s" .Values.log.level | quote }}
            - "--metrics-address=[::]:{{ int .Values.metrics.port }}"
            {{- if .Values.webhook.enabled }}
            - "--webhook-address=[::]:{{ int .Values.webhook.port }}"
            {{- end }}
            {{- if eq $source "weir" }}
            - --webhook-configuration={{ $name }}
            - --webhook-secret={{ include "weir.certificateSecret" . }}
            {{- else if eq $source "cert-manager" }}
            - --webhook-cert-dir=/etc/weir/webhook
            {{- end }}
          {{- with .Values.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ int .Values.metrics.port }}, protocol: TCP}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ int .Values.webhook.port }}, protocol: TCP}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 3
          {{- if .Values.webhook.enabled }}
          # weir exits at once on SIGTERM, so the API servers first get time to stop sending it reviews.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.securityContext }}
          securityContext: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- if or $projectsToken (eq $source "cert-manager") }}
          volumeMounts:
            {{- if $projectsToken }}
            - {name: kafka-token, mountPath: /var/run/secrets/weir.dev/kafka, readOnly: true}
            {{- end }}
            {{- if eq $source "cert-manager" }}
            - {name: webhook-certificate, mountPath: /etc/weir/webhook, readOnly: true}
            {{- end }}
      volumes:
        {{- if $projectsToken }}
        - name: kafka-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  audience: {{ quote .Values.kafkaToken.audience }}
                  expirationSeconds: {{ int .Values.kafkaToken.expirationSeconds }}
        {{- end }}
        {{- if eq $source "cert-manager" }}
        - name: webhook-certificate
          secret:
            secretName: {{ include "weir.certificateSecret" . }}
        {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- set (deepCopy .) "labelSelector" (.labelSelector | default $selector) | list | toYaml | nindent 8 }}
        {{- end }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
