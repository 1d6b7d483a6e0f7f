{{- if not .Values.exportOnly.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "numaloom.name" . }}-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
data:
  config.yaml: | {{- include "numaloom.agentConfig" . | nindent 4 }}
{{- end }}
