apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  password: {{ required "password is required" .Values.password | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers:
        - name: database
          image: busybox:1.36
          command: [sleep, inf]
          envFrom: [{secretRef: {name: {{ .Release.Name }}}}]
---
apiVersion: backups.example.com/v1
kind: Schedule
metadata:
  name: {{ .Release.Name }}
spec:
  cron: 0 3 * * *
