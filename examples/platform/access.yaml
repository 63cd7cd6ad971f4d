# The namespace and the account of the releases in platform.yaml. Apply this first, and delete it last: a release is
# uninstalled with its account's rights.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
# The releases act as this account. It needs the whole cluster, since they make namespaces and a CRD.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
  namespace: platform
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: platform-deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: deployer, namespace: platform}
