apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db-{{ .Values.tag }}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: db}]
