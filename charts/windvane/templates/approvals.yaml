{{- if .Values.approvals.restrict }}
{{- $name := print (include "windvane.name" .) "-approvals." .Release.Namespace }}
{{- $resources := concat (list (dict "apiGroup" "windvane.dev" "resource" "releases") (dict "apiGroup" "helm.toolkit.fluxcd.io" "resource" "helmreleases")) .Values.approvals.moreResources }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{ include "windvane.labels" . }}
spec:
  matchConstraints:
    resourceRules:
      {{- range $resources }}
      - {apiGroups: [{{ .apiGroup | quote }}], apiVersions: ["*"], resources: [{{ .resource | quote }}], operations: [CREATE, UPDATE]}
      {{- end }}
  variables:
    {{- range $side, $object := dict "before" "oldObject" "after" "object" }}
    # Only a Release has these in its spec. That of an operator's own kind is its chart's values.
    - name: {{ $side }}Spec
      expression: "{{ $object }} != null && request.resource.group == 'windvane.dev' ? dyn({{ $object }}.spec) : dyn({})"
    - name: {{ $side }}Notes
      expression: "{{ $object }} != null && has({{ $object }}.metadata.annotations) ? dyn({{ $object }}.metadata.annotations) : dyn({})"
    - name: {{ $side }}Asks
      expression: >-
        [string(variables.{{ $side }}Spec.?approval.orValue('Never')), string(variables.{{ $side }}Notes[?'windvane.dev/approval'].orValue('Never'))].map(a, a.trim().lowerAscii())
    - name: {{ $side }}Approval
      expression: "variables.{{ $side }}Asks.all(a, a == 'never') ? 0 : variables.{{ $side }}Asks.all(a, a in ['never', 'risky']) ? 1 : 2"
    - name: {{ $side }}Windows
      expression: "[dyn(variables.{{ $side }}Spec.?windows.orValue([])), dyn(variables.{{ $side }}Notes[?'windvane.dev/windows'].orValue(''))]"
    {{- end }}
    - name: hadWindows
      expression: variables.beforeWindows.exists(w, size(w) > 0)
    - name: requests
      expression: >-
        ['windvane.dev/approved', 'windvane.dev/emergency', 'windvane.dev/rollback'].filter(key,
          key in variables.afterNotes && variables.afterNotes[key] != variables.beforeNotes[?key].orValue(''))
  validations:
    - expression: >-
        !(variables.requests.exists(key, key != 'windvane.dev/rollback' || variables.beforeApproval > 0 || variables.hadWindows) ||
          variables.afterApproval < variables.beforeApproval ||
          (variables.hadWindows && variables.afterWindows != variables.beforeWindows)) ||
        authorizer.requestResource.check('approve').allowed()
      reason: Forbidden
      message: approving a plan, rolling back, lowering approval or changing windows takes the verb approve on this object
    # An object that is restored from a backup keeps the names that it had.
    - expression: >-
        oldObject == null || variables.requests.map(key, string(variables.afterNotes[key]).trim().split(' by ', 2)).all(parts,
          parts[0].matches('^[0-9a-z ]*$') &&
          (size(parts) == 1 || parts[1] == request.userInfo.username || parts[1].startsWith(request.userInfo.username + ' (')))
      reason: Forbidden
      message: an approval or a rollback can be signed only with your own name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels: {{ include "windvane.labels" . }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
  {{- with .Values.watchNamespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print (include "windvane.outsideName" .) ":approver" | quote }}
  labels: {{ include "windvane.labels" . }}
rules:
  {{- range $resources }}
  - {apiGroups: [{{ .apiGroup | quote }}], resources: [{{ .resource | quote }}], verbs: [get, list, patch, approve]}
  {{- end }}
{{- end }}
