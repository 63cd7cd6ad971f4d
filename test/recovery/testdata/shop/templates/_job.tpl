{{- define "job" -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  annotations:
    helm.sh/hook: {{ .event }}
    helm.sh/hook-delete-policy: {{ .policy | default "before-hook-creation" }}
spec:
  backoffLimit: 0
  {{- if not (kindIs "invalid" .ttl) }}
  ttlSecondsAfterFinished: {{ .ttl }}
  {{- end }}
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: job, image: {{ .image | default "job:v1" | quote }}}
{{- end }}
