{{- define "metadata" -}}
name: {{ .Release.Name }}
{{- with .Values.owner }}
ownerReferences:
  - {apiVersion: test.windvane.dev/v1, kind: App, name: {{ $.Release.Name }}, uid: {{ . }}, controller: true, blockOwnerDeletion: true}
{{- end }}
{{- end }}
