# No more than operator-sdk scaffolds, in one namespace: no Pods, ReplicaSets, CRDs,
# Namespaces or events.k8s.io, no patching of events, and no list or watch of Jobs.
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator}
rules:
  - apiGroups: [test.windvane.dev]
    resources: [apps, apps/status, apps/finalizers, strictapps, strictapps/status, strictapps/finalizers]
    verbs: [get, list, watch, patch, update]
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [secrets, configmaps, persistentvolumeclaims], verbs: ["*"]}
  - {apiGroups: [apps], resources: [deployments], verbs: ["*"]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, create, patch, update, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects: [{kind: ServiceAccount, name: operator}]
