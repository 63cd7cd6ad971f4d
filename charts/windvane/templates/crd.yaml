{{- /* Among the templates, since Helm never upgrades what is in crds/. */}}
{{- if .Values.crds.install }}
{{- $crd := .Files.Get "files/windvane.dev_releases.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- toYaml $crd }}
{{- end }}
