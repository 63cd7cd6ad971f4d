apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers:
      - name: shop
        image: shop:{{ .Values.tag }}
        env:
        - {name: MODE, value: plain}
        {{- if .Values.repeatEnv }}
        - {name: MODE, value: {{ .Values.tag | quote }}}
        {{- end }}
        {{- if not .Values.slim }}
        - {name: LEGACY, value: "yes"}
        {{- end }}
