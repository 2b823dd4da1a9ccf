{{- if include "snug.enabled" . }}
{{- /* The CRDs are templates, because Helm never upgrades what is in crds/. Uninstalling keeps them, and with them users' Recommendations. */}}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
