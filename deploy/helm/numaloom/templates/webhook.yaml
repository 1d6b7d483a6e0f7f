{{- if not .Values.exportOnly.enabled }}
{{- if and .Values.controller.enabled .Values.webhook.enabled }}
{{- $stem := include "numaloom.name" . }}
{{- $name := printf "%s-webhook" $stem }}
{{- $certManager := eq .Values.webhook.certificates "cert-manager" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
spec:
  selector: {{- include "numaloom.controllerSelector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $stem }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
  {{- if $certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: pods.numaloom.dev
    admissionReviewVersions: [v1]
    # The caBundle is filled in later. With none here, a GitOps tool has none to put back.
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, port: 443, path: /pods}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize], scope: Namespaced}
    matchConditions:
      - name: has-claims
        expression: has(object.spec.resourceClaims) && size(object.spec.resourceClaims) > 0
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
    # An outage must not block other drivers' pods. A node refuses a pod of ours that was not charged.
    failurePolicy: Ignore
    # A later webhook may add a container.
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10
{{- if $certManager }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
spec:
  secretName: {{ $name }}
  issuerRef: {kind: Issuer, name: {{ $name }}}
  commonName: numaloom webhook
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, size: 256}
{{- end }}
{{- end }}
{{- end }}
