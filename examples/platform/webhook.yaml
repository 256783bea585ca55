# The admission webhook, for `weir run --namespace weir --webhook-address '[::]:9443'`. weir fills in caBundle.
apiVersion: v1
kind: Service
metadata: {name: weir-webhook, namespace: weir}
spec:
  selector: {app.kubernetes.io/name: weir}
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: weir}
webhooks:
  - name: validate.weir.dev
    clientConfig:
      service: {name: weir-webhook, namespace: weir, path: /validate, port: 443}
    rules:
      - apiGroups: [weir.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [deadletterreplays, eventstreams, eventsubscriptions, kafkaaccounts, kafkaclusters, streampolicies]
    matchConditions:
      - {name: spec-changed, expression: "oldObject == null || object.spec != oldObject.spec"}
    # The reconciler enforces the same rules, so an unavailable webhook must not block an apply.
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
