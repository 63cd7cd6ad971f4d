apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-django
{{ include "django.database" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
      annotations:
        # A new address restarts the Pods.
        checksum/database: {{ .Values.databaseURL | sha256sum | quote }}
    spec:
      containers:
        - name: django
          image: {{ .Values.image | quote }}
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - secretRef:
                name: {{ .Release.Name }}-django
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
  ports:
    - {name: http, port: 80, targetPort: http}
