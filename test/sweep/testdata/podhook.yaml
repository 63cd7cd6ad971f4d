apiVersion: v1
kind: Pod
metadata:
  name: seed
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}
spec:
  serviceAccountName: seed
  restartPolicy: Never
  containers: [{name: hook, image: hook}]
