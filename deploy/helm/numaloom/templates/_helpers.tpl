{{/* The stem of every object's name. It leaves room for a suffix within 63 characters. */}}
{{- define "numaloom.name" -}}
{{- $name := ternary .Release.Name (printf "%s-numaloom" .Release.Name) (contains "numaloom" .Release.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "numaloom.labels" -}}
app.kubernetes.io/name: numaloom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "numaloom.agentSelector" -}}
app.kubernetes.io/name: numaloom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: agent
{{- end -}}

{{- define "numaloom.controllerSelector" -}}
app.kubernetes.io/name: numaloom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: controller
{{- end -}}

{{- define "numaloom.image" -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote -}}
{{- end -}}

{{/* The `accounting` section of the agent's and the controller's settings. */}}
{{- define "numaloom.accounting" -}}
{{- $step := 1 -}}
{{- range prepend .Values.nodeGroups (dict "settings" .Values.settings) -}}
{{- if dig "settings" "wholeCoresOnly" false . }}{{ $step = 2 }}{{ end -}}
{{- end -}}
{{- with .Values.accounting -}}
{{- toYaml (dict "mode" .mode "largestCpuStep" (.largestCpuStep | default $step | int) "gpuOverhead" (.gpuOverhead | default list)) -}}
{{- end -}}
{{- end -}}

{{/* The file that the agent reads with --config. */}}
{{- define "numaloom.agentConfig" -}}
{{- $config := set (deepCopy .Values.settings) "nodeGroups" .Values.nodeGroups -}}
{{- toYaml (set $config "accounting" (include "numaloom.accounting" . | fromYaml)) -}}
{{- end -}}

{{/* Not empty where any node asks the kubelet for its settings. */}}
{{- define "numaloom.usesConfigz" -}}
{{- range prepend .Values.nodeGroups (dict "settings" .Values.settings) -}}
{{- if eq (dig "settings" "kubelet" "source" "files" .) "configz" }}yes{{ end -}}
{{- end -}}
{{- end -}}
