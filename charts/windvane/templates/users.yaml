{{- if and .Values.crds.install .Values.rbac.aggregate }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print (include "windvane.outsideName" $) ":" $role | quote }}
  labels:
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [windvane.dev]
    resources: [releases]
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
