# The operator, from your copy of weir's repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: weir, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/weir.git
    targetRevision: main # Pin the commit that your image was built from.
    path: charts/weir
    helm:
      releaseName: weir
      valuesObject:
        image: {repository: registry.example.com/platform/weir}
  destination: {server: https://kubernetes.default.svc, namespace: weir}
  # weir, or cert-manager, fills this in.
  ignoreDifferences:
    - group: admissionregistration.k8s.io
      kind: ValidatingWebhookConfiguration
      name: weir
      jqPathExpressions: [".webhooks[]?.clientConfig.caBundle"]
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, RespectIgnoreDifferences=true]
    managedNamespaceMetadata:
      labels: {pod-security.kubernetes.io/enforce: restricted}
