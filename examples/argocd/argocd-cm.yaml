# Health checks for weir's kinds. Without them, Argo CD calls a stream healthy as soon as it is stored. Merge this into
# your argocd-cm:
#   kubectl -n argocd patch configmap argocd-cm --type merge --patch-file argocd-cm.yaml
# A ConfigMap's key can't hold a wildcard, so the kinds share the script through an anchor.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
  labels:
    app.kubernetes.io/name: argocd-cm
    app.kubernetes.io/part-of: argocd
data:
  resource.customizations.health.weir.dev_EventStream: &health |
    local status = obj.status or {}
    if status.observedGeneration == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for weir to see this generation"}
    end

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function holds(condition)
      return condition ~= nil and condition.status == "True"
    end
    local function health(name, condition)
      return {status = name, message = (condition.reason or condition.type) .. ": " .. (condition.message or "")}
    end

    if holds(conditions.Stalled) then
      return health(conditions.Stalled.reason == "Suspended" and "Suspended" or "Degraded", conditions.Stalled)
    elseif holds(conditions.Reconciling) then
      return health("Progressing", conditions.Reconciling)
    elseif conditions.Ready ~= nil then
      -- A suspended stream is Ready while Kafka matches it, and then it mustn't hold up a sync wave.
      return health(holds(conditions.Ready) and "Healthy" or "Progressing", conditions.Ready)
    end
    return {status = "Progressing", message = "Waiting for weir to report"}
  resource.customizations.health.weir.dev_EventSubscription: *health
  resource.customizations.health.weir.dev_KafkaAccount: *health
  resource.customizations.health.weir.dev_DeadLetterReplay: *health
  resource.customizations.health.weir.dev_KafkaCluster: *health
  resource.customizations.health.weir.dev_StreamPolicy: *health
