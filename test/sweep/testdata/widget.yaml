apiVersion: shared.sweep.example/v1
kind: Widget
metadata: {name: shop, namespace: {{ .Release.Namespace }}-own}
spec: {size: 1}
