{{- if eq .Values.certificateFrom "hook" }}
{{- range $command, $events := dict "write-certificate" "pre-install,pre-upgrade" "enforce" "post-install,post-upgrade" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: guard-{{ $command }}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: OnFailure
      serviceAccountName: deployer
      containers:
        - {name: hook, image: {{ $.Values.image | quote }}, command: [fixture, {{ $command }}]}
{{- end }}
{{- end }}
