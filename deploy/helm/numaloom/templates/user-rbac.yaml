{{- if not .Values.exportOnly.enabled }}
{{- /* Added to Kubernetes' own view, edit and admin roles. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "numaloom.name" . }}-view
  labels:
    {{- include "numaloom.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [gpu.numaloom.dev]
    resources: [gpuclassparameters, gpurequirements, nodegpuslices]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "numaloom.name" . }}-edit
  labels:
    {{- include "numaloom.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [gpu.numaloom.dev]
    resources: [gpurequirements]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
