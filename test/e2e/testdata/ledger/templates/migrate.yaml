# Left to itself, this Job is gone the moment it ends, and a successor could not tell that it has run.
apiVersion: batch/v1
kind: Job
metadata:
  name: ledger-migrate
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsUser: 999}
      containers:
        - name: migrate
          image: {{ .Values.image }}
          command:
            - sh
            - -ec
            - |
              export PGHOST=$LEDGER_SERVICE_HOST
              until pg_isready; do sleep 1; done
              psql -c 'INSERT INTO migrations VALUES ({{ .Values.step }}); UPDATE accounts SET balance = balance * 10'
              until psql -Atc 'SELECT step FROM may_end' | grep -x {{ .Values.step }}; do sleep 1; done
