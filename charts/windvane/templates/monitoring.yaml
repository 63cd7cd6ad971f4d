{{- $labels := merge (include "windvane.labels" . | fromYaml) .Values.metrics.labels }}
{{- if .Values.metrics.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "windvane.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ include "windvane.labels" . }}
  podMetricsEndpoints:
    # The namespace label is then a Release's, and not the controller's.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "windvane.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "windvane.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson (merge (dict) $labels (dict "grafana_dashboard" "1")) }}
data:
  windvane.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
