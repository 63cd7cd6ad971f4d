# Four releases that come up in order from one `kubectl apply`, and go in the reverse order:
#
#   backups <- database <- shop <- admin
#
# Publish ./charts/* and ../shop/chart, and put your repository in the place of charts.example.com.
#
#   kubectl apply -f access.yaml -f platform.yaml
#   kubectl delete -f platform.yaml && kubectl delete -f access.yaml
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: platform
stringData:
  password: change-me
---
apiVersion: windvane.dev/v1alpha1
kind: Release
metadata:
  name: backups
  namespace: platform
spec:
  chart: {repo: "https://charts.example.com", name: backups, version: 1.0.0}
  serviceAccountName: deployer
  targetNamespace: platform-backups
---
apiVersion: windvane.dev/v1alpha1
kind: Release
metadata:
  name: database
  namespace: platform
spec:
  chart: {repo: "https://charts.example.com", name: database, version: 1.0.0}
  serviceAccountName: deployer
  targetNamespace: platform-apps
  # Its chart holds a Schedule, a kind that backups brings.
  dependsOn: [{name: backups}]
  valuesFrom:
    - {kind: Secret, name: database, key: password, targetPath: password}
  deletion: {policy: KeepData}
---
apiVersion: windvane.dev/v1alpha1
kind: Release
metadata:
  name: shop
  namespace: platform
spec:
  chart: {repo: "https://charts.example.com", name: shop, version: 1.x}
  serviceAccountName: deployer
  targetNamespace: platform-apps
  dependsOn: [{name: database}]
  drift:
    ignore:
      - paths: [/spec/replicas]
---
apiVersion: windvane.dev/v1alpha1
kind: Release
metadata:
  name: admin
  namespace: platform
spec:
  chart: {repo: "https://charts.example.com", name: shop, version: 1.x}
  serviceAccountName: deployer
  targetNamespace: platform-apps
  dependsOn: [{name: database}, {name: shop}]
  values: {replicas: 1}
  images:
    - {name: busybox, newTag: "1.37"}
