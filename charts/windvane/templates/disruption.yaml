apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "windvane.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "windvane.labels" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "windvane.labels" . }}
