{{- $name := .Release.Name }}
{{- $live := lookup "v1" "Secret" .Release.Namespace $name }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live | quote }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ $name }}}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  revisionHistoryLimit: 0
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      containers: [{name: shop, image: "shop:{{ .Values.tag }}"}]
---
# Each upgrade has one to prune.
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-{{ .Values.tag }}}
