apiVersion: example.com/v1
kind: Widget
metadata: {name: {{ .Release.Name }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: &labels
    app: shop
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: *labels
  template:
    spec:
      containers:
        - {name: shop, image: "example/shop:1"}
        - {name: proxy, image: "example/proxy:1"}
---
apiVersion: example.com/v1
kind: Gadget
metadata: {name: {{ .Release.Name }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-install, pre-upgrade
    helm.sh/hook-weight: "5"
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      containers:
        - {name: migrate, image: "example/shop:1"}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-migrate
  annotations: {helm.sh/hook: pre-install}
