{{- $isJob := eq .Values.kind "Job" }}
apiVersion: {{ ternary "batch/v1" "apps/v1" $isJob }}
kind: {{ .Values.kind }}
metadata:
  name: {{ .Release.Name }}
  {{- with .Values.hook }}
  annotations: {helm.sh/hook: {{ . }}, helm.sh/hook-delete-policy: hook-failed}
  {{- end }}
spec:
  {{- if $isJob }}
  backoffLimit: 0
  {{- else }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  {{- end }}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        {{- range $key, $value := .Values.simulated }}
        sandbox.windvane.dev/{{ $key }}: {{ quote $value }}
        {{- end }}
    spec:
      restartPolicy: {{ ternary "Never" "Always" $isJob }}
      volumes: {{ toJson .Values.volumes }}
      containers:
        - {{ merge (dict "name" "main" "image" .Values.image "command" (list "sh" "-c" .Values.script)) .Values.container | toJson }}
