apiVersion: windvane.dev/v1alpha1
kind: Release
metadata:
  name: shop
  namespace: default
  finalizers: [windvane.dev/uninstall]
spec:
  chart:
    repo: oci://registry.example.com/charts
    name: shop
    version: 1.x
    interval: 5m0s
    digest: sha256:2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae
    secretRef: {name: registry}
    verify: {secretRef: {name: keyring}}
  values: {tag: v2}
  valuesFrom:
    - {kind: Secret, name: database, key: password, targetPath: db.password, optional: true}
  releaseName: shop
  targetNamespace: shop
  createNamespace: true
  serviceAccountName: deployer
  kubeConfig: {secretRef: {name: edge}, key: value}
  dependsOn: [{name: database}]
  timeout: 5m0s
  wait: false
  onFailure: Rollback
  rollbackAfterMigration: true
  adopt: true
  stalePendingAfter: 10m0s
  crds: Create
  recreate: true
  pruneData: true
  patches:
    - patch: '[{"op": "add", "path": "/spec/paused", "value": false}]'
      target: {group: apps, version: v1, kind: Deployment, namespace: shop, name: shop, annotationSelector: a=b, labelSelector: c=d}
  images: [{name: shop, newName: mirror/shop, newTag: v3, digest: "sha256:2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae"}]
  tests: Require
  healthRules:
    - {apiVersion: example.com/v1, kind: Database, current: status.up, inProgress: status.starting, failed: status.broken}
  drift:
    mode: Report
    ignore: [{paths: [/spec/replicas], target: {kind: Deployment}}]
  deletion: {policy: KeepData, giveUpAfter: 30m0s, skipHooks: true}
  maxHistory: 0
  suspend: true
status:
  observedGeneration: 4
  conditions:
    - {type: Ready, status: "False", reason: HookFailed, message: It failed., observedGeneration: 4, lastTransitionTime: "2027-01-02T10:00:19Z"}
  releaseName: shop
  revision: 3
  deployedRevision: 2
  chart: shop-1.0.0
  operation: {action: upgrade, phase: post-hooks, failures: 2}
  inventory: [Deployment.v1.apps/shop/shop]
  kept: [PersistentVolumeClaim.v1/shop/shop-data]
  drift: ["Deployment shop/shop: spec.paused changed by kubectl-edit"]
  lastHandledRetry: "2027-01-02T10:00:14Z"
