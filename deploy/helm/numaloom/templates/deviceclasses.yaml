{{- if not .Values.exportOnly.enabled }}
{{- if .Values.deviceClasses.create }}
{{- range list "numa" "isolated" "efficiency" "gpu" "mig" }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ . }}.numaloom.dev
  labels: {{- include "numaloom.labels" $ | nindent 4 }}
spec:
  selectors:
    - cel:
        expression: device.driver == "numaloom.dev" && device.attributes["numaloom.dev"].kind == "{{ . }}"
{{- end }}
{{- end }}
{{- end }}
