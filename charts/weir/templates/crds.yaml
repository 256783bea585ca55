{{- /*
The CRDs are templates because Helm never upgrades what is in crds/. Deleting a CRD deletes all its objects, so each
tool that might do that is told not to.
*/ -}}
{{- if .Values.crds.enabled }}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- range $path, $_ := .Files.Glob "crd-sources/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if ne ($crd.kind | default "") "CustomResourceDefinition" }}
{{- fail (printf "%s is no CustomResourceDefinition. %s" $path ($crd.Error | default "")) }}
{{- end }}
{{- $added := dict "labels" (include "weir.labels" $ | fromYaml) "annotations" $keep }}
---
{{ merge $crd (dict "metadata" $added) | toYaml }}
{{- end }}
{{- end }}
