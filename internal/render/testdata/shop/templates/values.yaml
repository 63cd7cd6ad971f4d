apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Template.BasePath | replace "/" "-" }}
data:
  values: {{ toYaml .Values | quote }}
  dependencies: {{ toJson .Chart.Dependencies | quote }}
{{- $_ := set .Values "written" .Release.Name }}
