{{/* The rules for publishing what the settings of any node ask for. */}}
{{- define "numaloom.exportRules" -}}
{{- $objects := dict -}}
{{- $groups := ternary list .Values.nodeGroups .Values.exportOnly.enabled -}}
{{- range prepend $groups (dict "settings" .Values.settings) -}}
{{- if dig "settings" "export" "numatopology" false . }}{{ $_ := set $objects "nodeinfo.volcano.sh" "numatopologies" }}{{ end -}}
{{- if dig "settings" "export" "nodeResourceTopology" false . }}{{ $_ := set $objects "topology.node.k8s.io" "noderesourcetopologies" }}{{ end -}}
{{- end -}}
{{- if and .Values.exportOnly.enabled (not $objects) }}{{ $_ := set $objects "nodeinfo.volcano.sh" "numatopologies" }}{{ end -}}
{{- range $group, $resource := $objects }}
- apiGroups: [{{ $group }}]
  resources: [{{ $resource }}]
  verbs: [list, watch, create, update]
{{- end }}
{{- if $objects }}
# The owner of those objects.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
{{- end }}
{{- end -}}

{{- define "numaloom.exportSelector" -}}
app.kubernetes.io/name: numaloom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: export
{{- end -}}
