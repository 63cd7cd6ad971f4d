{{- $byHook := eq .Values.certificateFrom "hook" }}
apiVersion: v1
kind: Service
metadata: {name: guard}
spec:
  selector: {app: guard}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guard}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: guard}
  template:
    metadata:
      labels: {app: guard}
    spec:
      serviceAccountName: deployer
      containers:
        - name: webhook
          image: {{ .Values.image }}
          command: [fixture, serve{{ if $byHook }}, /certificate{{ end }}]
          readinessProbe:
            tcpSocket: {port: 8443}
            periodSeconds: 2
          # The container cannot start before the test has made this ConfigMap.
          envFrom: [{configMapRef: {name: {{ .Values.needs }}}}]
          {{- if $byHook }}
          volumeMounts: [{name: certificate, mountPath: /certificate}]
      volumes:
        - {name: certificate, secret: {secretName: guard}}
          {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}}
webhooks:
  - name: guard.e2e.windvane.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # Until the first post-install hook has run, the API server has no certificate to trust.
    failurePolicy: {{ if and $byHook .Release.IsInstall }}Ignore{{ else }}Fail{{ end }}
    clientConfig:
      service: {name: guard, namespace: {{ .Release.Namespace }}}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
    rules:
      - {apiGroups: [e2e.windvane.dev], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
---
apiVersion: e2e.windvane.dev/v1
kind: Widget
metadata: {name: guarded}
spec: {size: {{ .Values.size }}}
