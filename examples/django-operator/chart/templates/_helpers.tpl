{{- define "django.database" -}}
type: Opaque
data:
  DATABASE_URL: {{ required "databaseURL is required" .Values.databaseURL | b64enc }}
{{- end }}
