{{- $name := include "windvane.name" . }}
{{- $outside := include "windvane.outsideName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "windvane.labels" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-election
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "windvane.labels" . }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
{{- include "windvane.binding" (dict "root" . "namespace" .Release.Namespace "kind" "Role" "name" (print $name "-election")) }}

{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $outside | quote }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{ include "windvane.labels" $ }}
rules:
  - apiGroups: [windvane.dev]
    resources: [releases]
    verbs: [list, watch, patch]
  - apiGroups: [windvane.dev]
    resources: [releases/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Every change to a release is made as the Release's own account.
  - apiGroups: [""]
    resources: [serviceaccounts]
    {{- with $.Values.rbac.serviceAccountNames }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [get, impersonate]
  # To tell whether a Release is being deleted with its namespace, or with its CRD.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  {{- if not $namespace }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [releases.windvane.dev]
    verbs: [get]
  {{- end }}
  {{- range $.Values.rbac.watch }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [list, watch]
  {{- end }}
{{- include "windvane.binding" (dict "root" $ "namespace" $namespace "kind" $kind "name" $outside) }}
{{- if $.Values.trusted.namespaces }}
{{- /* Named after its role, which cannot be changed in a binding. */}}
{{- $role := $.Values.trusted.clusterRole }}
{{- include "windvane.binding" (dict "root" $ "namespace" $namespace "kind" "ClusterRole" "role" $role "name" (print $outside ":as:" $role)) }}
{{- end }}
{{- end }}
