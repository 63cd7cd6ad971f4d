apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {tag: {{ .Values.tag }}, nonce: n{{ randAlpha 12 }}}
{{- if eq .Values.tag "v1" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: legacy}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "shop:{{ .Values.tag }}"}]}
