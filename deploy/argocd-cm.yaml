# Argo CD's health check and actions for Windvane's Release. Merge it into the ConfigMap argocd-cm: see docs/argocd.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.windvane.dev_Release: |
    local status, annotations = obj.status or {}, obj.metadata.annotations or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then
        conditions[condition.type] = condition
      end
    end
    local ready, stalled = conditions.Ready, conditions.Stalled

    if ready == nil then
      return {status = "Progressing", message = "Windvane has not reported on this spec yet."}
    end
    if obj.spec.suspend or annotations["windvane.dev/suspend"] == "true" then
      return {status = "Suspended", message = ready.message}
    end
    if (annotations["windvane.dev/retry"] or "") ~= (status.lastHandledRetry or "") then
      return {status = "Progressing", message = "Windvane has not taken up the request to retry yet."}
    end
    if stalled ~= nil and stalled.status == "True" then
      return {status = "Degraded", message = stalled.message}
    end
    if ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    end
    -- These wait for a person or for a time, and may do so for days.
    local working = conditions.Reconciling ~= nil and conditions.Reconciling.status == "True"
    if not working or ready.reason == "AwaitingApproval" or ready.reason == "OutsideWindow" then
      return {status = "Suspended", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}

  resource.customizations.actions.windvane.dev_Release: |
    discovery.lua: |
      local status, annotations = obj.status or {}, obj.metadata.annotations or {}
      local suspended = obj.spec.suspend == true or annotations["windvane.dev/suspend"] == "true"
      local ready = {}
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" then
          ready = condition
        end
      end
      return {
        retry = {disabled = suspended or ready.status == "True", iconClass = "fa fa-fw fa-redo"},
        suspend = {disabled = suspended, iconClass = "fa fa-fw fa-pause"},
        resume = {disabled = not suspended, iconClass = "fa fa-fw fa-play"},
        approve = {disabled = ready.reason ~= "AwaitingApproval", iconClass = "fa fa-fw fa-check", params = {{name = "digest"}}},
      }
    definitions:
      - name: retry
        action.lua: |
          local os = require("os")
          obj.metadata.annotations = obj.metadata.annotations or {}
          -- The resourceVersion keeps two requests of one second apart.
          obj.metadata.annotations["windvane.dev/retry"] = os.date("!%Y-%m-%dT%H:%M:%SZ") .. "-" .. obj.metadata.resourceVersion
          return obj
      - name: suspend
        action.lua: |
          -- An annotation, since self-healing would undo a change to a spec.suspend that is in Git.
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["windvane.dev/suspend"] = "true"
          return obj
      - name: resume
        action.lua: |
          obj.spec.suspend = false
          if obj.metadata.annotations ~= nil then
            obj.metadata.annotations["windvane.dev/suspend"] = nil
          end
          return obj
      - name: approve
        action.lua: |
          -- Argo CD reads the object anew at the click, so only a given digest proves which plan was meant.
          local plan, digest = (obj.status or {}).plan, (actionParams or {}).digest
          if plan == nil then
            error("No plan waits.", 0)
          elseif digest ~= plan.digest then
            error("That is not the digest of the plan that waits. Look at the plan again.", 0)
          end
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["windvane.dev/approved"] = digest
          return obj
