{{- range $when, $policy := dict "pre" "before-hook-creation" "post" "before-hook-creation,hook-succeeded" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $when }}
  annotations:
    helm.sh/hook: {{ $when }}-install,{{ $when }}-upgrade
    helm.sh/hook-delete-policy: {{ $policy }}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {hook: {{ $.Release.Name }}-{{ $when }}-{{ $.Release.Revision }}}}
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: hook}]
{{- end }}
