{{- with .Values.pre }}
apiVersion: batch/v1
kind: Job
metadata:
  name: pre
  annotations: {helm.sh/hook: {{ quote . }}}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: "hook:{{ $.Values.tag }}"}]
{{- end }}
{{- with .Values.post }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: post
  annotations:
    helm.sh/hook: {{ quote . }}
    helm.sh/hook-delete-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: "hook:{{ $.Values.tag }}"}]
{{- end }}
