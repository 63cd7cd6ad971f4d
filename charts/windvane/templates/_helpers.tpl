{{- define "windvane.name" -}}
{{ ternary .Release.Name (print .Release.Name "-windvane") (contains "windvane" .Release.Name) }}
{{- end }}

{{/* The name of what lies outside the release's namespace, where another installation may have the same release name. */}}
{{- define "windvane.outsideName" -}}
{{ .Release.Namespace }}:{{ include "windvane.name" . }}
{{- end }}

{{- define "windvane.labels" -}}
{app.kubernetes.io/name: windvane, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
{{- end }}

{{/* Binds the controller to a role: in one namespace or, with none, everywhere. */}}
{{- define "windvane.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{ include "windvane.labels" .root }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role | default .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "windvane.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
