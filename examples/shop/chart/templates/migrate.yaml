# An ordinary Helm hook: the chart needs nothing that is particular to Windvane.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  template:
    metadata:
      # The sandbox runs no containers. These tell it what this one would do; a real cluster ignores them.
      annotations:
        sandbox.windvane.dev/run-for: {{ .Values.migration.seconds }}s
        sandbox.windvane.dev/exit-code: {{ .Values.migration.exitCode | quote }}
    spec:
      restartPolicy: Never
      securityContext:
        runAsUser: 65534
        runAsNonRoot: true
      containers:
        - name: migrate
          image: {{ .Values.image }}:{{ .Values.tag }}
          command: [sh, -c, "sleep {{ .Values.migration.seconds }}; exit {{ .Values.migration.exitCode }}"]
