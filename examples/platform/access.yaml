# The namespaces, the account and the rights of the releases in platform.yaml. Apply this first, and delete it last: a
# release is uninstalled with its account's rights. The account and the roles are the output of these:
#
#   rbac() { windvane rbac --offline --diagnostics --service-account platform:deployer "$@"; }
#   rbac charts/backups -n platform-backups
#   rbac charts/database -n platform-apps --set password=any --reads secret/database
#   rbac ../shop/chart -n platform-apps
#
# The release admin has the chart of shop and its namespace, and so needs no more.
apiVersion: v1
kind: Namespace
metadata: {name: platform}
---
apiVersion: v1
kind: Namespace
metadata: {name: platform-backups}
---
apiVersion: v1
kind: Namespace
metadata: {name: platform-apps}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer, namespace: platform}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: 'windvane:platform:deployer:platform-backups:backups'}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [schedules.backups.example.com]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: 'windvane:platform:deployer:platform-backups:backups'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'windvane:platform:deployer:platform-backups:backups'}
subjects: [{kind: ServiceAccount, name: deployer, namespace: platform}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: 'windvane:platform:deployer:platform-backups:backups', namespace: platform-backups}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: 'windvane:platform:deployer:platform-backups:backups', namespace: platform-backups}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'windvane:platform:deployer:platform-backups:backups'}
subjects: [{kind: ServiceAccount, name: deployer, namespace: platform}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: 'windvane:platform:deployer:platform-apps:database', namespace: platform}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [database]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: 'windvane:platform:deployer:platform-apps:database', namespace: platform}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'windvane:platform:deployer:platform-apps:database'}
subjects: [{kind: ServiceAccount, name: deployer, namespace: platform}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: 'windvane:platform:deployer:platform-apps:database', namespace: platform-apps}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [backups.example.com]
    resources: [schedules]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, get, list, patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: 'windvane:platform:deployer:platform-apps:database', namespace: platform-apps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'windvane:platform:deployer:platform-apps:database'}
subjects: [{kind: ServiceAccount, name: deployer, namespace: platform}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: 'windvane:platform:deployer:platform-apps:shop', namespace: platform-apps}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, get, list, patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: 'windvane:platform:deployer:platform-apps:shop', namespace: platform-apps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'windvane:platform:deployer:platform-apps:shop'}
subjects: [{kind: ServiceAccount, name: deployer, namespace: platform}]
