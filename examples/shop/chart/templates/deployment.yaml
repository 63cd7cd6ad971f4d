apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      securityContext:
        runAsUser: 65534
        runAsNonRoot: true
      containers:
        - name: web
          image: {{ .Values.image }}:{{ .Values.tag }}
          workingDir: /tmp
          command: [sh, -c, "echo The shop is open. > index.html && exec httpd -f -p 8080"]
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              port: http
