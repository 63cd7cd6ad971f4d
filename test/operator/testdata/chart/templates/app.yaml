{{- if .Values.reject }}{{ fail (print "cannot use " .Values.reject) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "metadata" . | nindent 2 }}
data:
  greeting: {{ .Values.greeting | quote }}
  type: {{ kindOf .Values.greeting }}
  {{- if eq .Values.tag "v1" }}
  early: "yes"
  {{- end }}
  {{- if .Values.lookup }}
  found: {{ dig "data" "value" "nothing" (lookup "v1" "ConfigMap" .Release.Namespace "outside") }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "metadata" . | nindent 2 }}
data:
  password: {{ .Values.password | b64enc }}
  {{- if .Values.random }}
  key: {{ randAlphaNum 16 | b64enc }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers:
        - {name: shop, image: "shop:{{ .Values.tag }}"}
