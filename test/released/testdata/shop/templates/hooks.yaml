{{- range $name, $event := dict "migrate" "pre-upgrade" "announce" "post-upgrade" "undo" "pre-rollback" "backup" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations: {helm.sh/hook: {{ $event }}}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: tools}]}
{{- end }}
