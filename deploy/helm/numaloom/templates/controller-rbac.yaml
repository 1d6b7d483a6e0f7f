{{- if not .Values.exportOnly.enabled }}
{{- if .Values.controller.enabled }}
{{- $stem := include "numaloom.name" . }}
{{- $name := printf "%s-controller" $stem }}
{{- $issues := eq .Values.webhook.certificates "self-managed" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
rules:
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [gpu.numaloom.dev]
    resources: [gpuclassparameters, gpurequirements]
    verbs: [list, watch]
  - apiGroups: [gpu.numaloom.dev]
    resources: [gpuclassparameters/status, gpurequirements/status]
    verbs: [patch]
  # What those become. A template cannot be changed, so it is deleted and made again.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, create, delete]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [get, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # The features that kubelets declare.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # The annotation with a pod's claim statuses.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  {{- if .Values.webhook.enabled }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $stem }}]
    verbs: [get, list, watch{{ if $issues }}, patch{{ end }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
# These are created by PUT or by server-side apply, where `create` can be held to one name.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [numaloom-controller]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [numaloom-accounting]
    verbs: [list, watch, create, patch]
  {{- if .Values.webhook.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $stem }}-webhook]
    verbs: [get, list, watch{{ if $issues }}, create, patch{{ end }}]
  {{- end }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels: {{- include "numaloom.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
