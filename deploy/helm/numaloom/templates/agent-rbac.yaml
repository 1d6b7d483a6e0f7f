{{- if not .Values.exportOnly.enabled }}
{{- $name := printf "%s-agent" (include "numaloom.name" .) }}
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
    resources: [resourceslices]
    verbs: [list, watch, create, update, delete]
  # What the scheduler allocated.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  # Which containers name a claim.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # The node's labels, capacity and allocatable.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- with include "numaloom.exportRules" . | trim }}{{ nindent 2 . }}{{ end }}
  {{- if include "numaloom.usesConfigz" . }}
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
rules:
  # Each node's report of its GPUs.
  - apiGroups: [gpu.numaloom.dev]
    resources: [nodegpuslices]
    verbs: [get, list, watch, create, update]
  - apiGroups: [gpu.numaloom.dev]
    resources: [nodegpuslices/status]
    verbs: [update]
  # The accounting mode that the controller has decided.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [numaloom-accounting]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace }}
{{- end }}
