{{- if not .Values.slim }}
apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data: {currency: EUR}
{{- end }}
