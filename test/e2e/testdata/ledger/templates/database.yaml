apiVersion: v1
kind: ConfigMap
metadata: {name: ledger}
data: {step: {{ .Values.step | quote }}}
---
apiVersion: v1
kind: Service
metadata: {name: ledger}
spec:
  selector: {app: ledger}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger}
spec:
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      securityContext: {runAsUser: 999}
      containers:
        - name: postgres
          image: {{ .Values.image }}
          env: [{name: PGDATA, value: /data/postgres}]
          command:
            - sh
            - -ec
            - |
              initdb --no-sync --no-locale --auth=trust
              echo 'host all all all trust' >>$PGDATA/pg_hba.conf
              exec postgres -h '*' -k /tmp
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1]
            periodSeconds: 3
            timeoutSeconds: 30
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, emptyDir: {}}
