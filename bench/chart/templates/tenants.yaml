{{- range $i := until (int .Values.tenants) }}
{{- $name := printf "%s-tenant-%d" $.Release.Name $i }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}}
data:
  annotations: {{ toJson $.Values.podAnnotations | quote }}
{{- end }}
