apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-migrator
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: {{ .Values.policy }}
---
{{ include "job" (dict "name" (print .Release.Name "-migrate") "event" "pre-upgrade" "policy" .Values.policy "ttl" .Values.ttl "image" .Values.migrateImage) }}
