{{- if not .Values.exportOnly.enabled }}
{{- if .Values.controller.enabled }}
{{- $stem := include "numaloom.name" . }}
{{- $name := printf "%s-controller" $stem }}
{{- $values := .Values.controller }}
{{- $config := toYaml (dict "accounting" (include "numaloom.accounting" . | fromYaml)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
data:
  config.yaml: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "numaloom.controllerSelector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    # On the host's network, a new pod may need the ports of an old one.
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 $values.hostNetwork }}}
  template:
    metadata:
      labels:
        {{- include "numaloom.controllerSelector" . | nindent 8 }}
        {{- with $values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # The controller reads its settings once, so a change must restart it.
        numaloom.dev/settings-checksum: {{ sha256sum $config | quote }}
        {{- with $values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ $values.priorityClassName | quote }}
      hostNetwork: {{ $values.hostNetwork }}
      enableServiceLinks: false
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") ($values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- range $field, $value := dict "affinity" $values.affinity "tolerations" $values.tolerations "imagePullSecrets" .Values.imagePullSecrets }}
      {{- with $value }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "numaloom.controllerSelector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: controller
          image: {{ include "numaloom.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --config=/etc/numaloom/config.yaml
            - --listen=:{{ $values.port }}
            - --log-level={{ $values.logLevel }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=:{{ .Values.webhook.port }}
            - --webhook-configuration={{ $stem }}
            - --certificate-secret={{ $stem }}-webhook
            {{- if eq .Values.webhook.certificates "cert-manager" }}
            - --external-certificate
            {{- end }}
            {{- else }}
            - --no-webhook
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: http, containerPort: {{ $values.port }}}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
          lifecycle:
            # API servers go on calling for a moment after the pod has left its Service.
            preStop:
              sleep: {seconds: 5}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml $values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            {{- with $values.runAsUser }}
            runAsUser: {{ int64 . }}
            {{- end }}
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/numaloom, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "numaloom.controllerSelector" . | nindent 6 }}
{{- end }}
{{- end }}
