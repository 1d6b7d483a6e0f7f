{{- if not .Values.exportOnly.enabled }}
{{- /*
Templates, since Helm never upgrades what is in a chart's crds/ folder. They are kept on uninstall, since deleting a
definition deletes all its objects. files/crds.yaml is the output of `numaloom crds`.
*/}}
{{- if .Values.crds.create }}
{{- range .Files.Get "files/crds.yaml" | replace "\r\n" "\n" | splitList "\n---\n" }}
{{- $definition := fromYaml . }}
{{- $_ := set $definition.metadata "labels" (include "numaloom.labels" $ | fromYaml) }}
{{- $_ = set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
{{- end }}
