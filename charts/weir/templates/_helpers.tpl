{{/* At most 55 characters, so that the Services' names stay within 63. */}}
{{- define "weir.name" -}}
{{- $usual := ternary .Release.Name (printf "%s-weir" .Release.Name) (contains "weir" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | replace "." "-" | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "weir.labels" -}}
{{- $own := dict
  "app.kubernetes.io/version" .Chart.AppVersion
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (printf "weir-%s" .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.") -}}
{{- merge (include "weir.selector" . | fromYaml) $own (.Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{- define "weir.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "weir.name" .) -}}
{{- else -}}
{{- required "Set serviceAccount.name, since serviceAccount.create is false." .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "weir.image" -}}
{{- $image := .Values.image -}}
{{- required "Set image.repository. No image of weir is published: build one from its Dockerfile and push it, as docs/install.md shows." $image.repository -}}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end -}}

{{/* Who makes the webhook's certificate: "weir", "cert-manager", or nothing if there is no webhook. */}}
{{- define "weir.certificateSource" -}}
{{- if .Values.webhook.enabled }}{{ ternary "cert-manager" "weir" .Values.webhook.certManager.enabled }}{{ end -}}
{{- end -}}

{{/* Each source has its own Secret, so that the two never overwrite each other during a switch. */}}
{{- define "weir.certificateSecret" -}}
{{- include "weir.name" . }}-webhook-{{ ternary "cert" "tls" .Values.webhook.certManager.enabled -}}
{{- end -}}

{{/* The plurals of weir's kinds, with spaces between them. */}}
{{- define "weir.namespacedKinds" -}}
deadletterreplays eventstreams eventsubscriptions kafkaaccounts
{{- end -}}

{{- define "weir.kinds" -}}
{{ include "weir.namespacedKinds" . }} kafkaclusters streampolicies
{{- end -}}

{{/*
PromQL for a metric's value, whichever pod exports it. Where none does, as between two leaders, the last value stands
in for a while, so that no alert resolves or starts its wait again. Takes the metric, the labels to keep, and the while.
*/}}
{{- define "weir.latest" -}}
{{- printf "(max by (%[2]s) (%[1]s) or max by (%[2]s) (last_over_time(%[1]s[%[3]s])))" (index . 0) (index . 1) (index . 2) -}}
{{- end -}}

{{/* A Prometheus duration as a number, since Prometheus 2 can't compare with a duration. */}}
{{- define "weir.milliseconds" -}}
{{- $units := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 "d" 86400000 "w" 604800000 "y" 31536000000 -}}
{{- $total := 0 -}}
{{- range regexFindAll "[0-9]+[a-z]+" . -1 -}}
{{- $total = add $total (mul (regexFind "[0-9]+" . | atoi) (regexFind "[a-z]+" . | get $units)) -}}
{{- end -}}
{{- $total -}}
{{- end -}}
