{{- if .Values.exportOnly.enabled }}
{{- $name := printf "%s-export" (include "numaloom.name" .) }}
{{- $pod := .Values.agent }}
{{- $kubeletDir := .Values.hostPaths.kubeletDir }}
{{- $folders := concat (list "/sys" "/proc" $kubeletDir) (.Values.hostPaths.kubeletConfigDirs | default list) | uniq }}
{{- $zones := dig "export" "nodeResourceTopology" false .Values.settings }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "numaloom.exportSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "numaloom.exportSelector" . | fromYaml) $pod.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson $pod.podAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ $pod.priorityClassName | quote }}
      hostNetwork: {{ $pod.hostNetwork }}
      enableServiceLinks: false
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toJson }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: export
          image: {{ include "numaloom.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - export
            - --root=/host
            - {{ printf "--cpu-manager-state=/host%s/cpu_manager_state" $kubeletDir | quote }}
            - {{ printf "--pod-resource-sock=/host%s/pod-resources" $kubeletDir | quote }}
            - --numatopology={{ or (dig "export" "numatopology" false .Values.settings) (not $zones) }}
            - --node-resource-topology={{ $zones }}
            - --check-period={{ .Values.settings.rescanSeconds | default 10 }}s
            - --listen=:{{ $pod.port }}
            - -v={{ get (dict "debug" 4 "trace" 6) $pod.logLevel | default 0 }}
            {{- range .Values.exportOnly.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: MY_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: http, containerPort: {{ $pod.port }}}
          livenessProbe: {httpGet: {path: /healthz, port: http}, initialDelaySeconds: 10, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources: {{ toJson $pod.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          # Only root may open the kubelet's state and socket, and under SELinux only as this type.
          securityContext:
            runAsUser: 0
            seLinuxOptions: {type: spc_t}
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            {{- range $index, $path := $folders }}
            - name: host-{{ $index }}
              mountPath: {{ printf "/host%s" $path | quote }}
              readOnly: true
              {{- if eq $path $kubeletDir }}
              # Or we would keep other pods' volumes mounted.
              mountPropagation: HostToContainer
              {{- end }}
            {{- end }}
      volumes:
        {{- range $index, $path := $folders }}
        - {name: host-{{ $index }}, hostPath: {path: {{ quote $path }}, type: {{ lt $index 3 | ternary "Directory" "DirectoryOrCreate" }}}}
        {{- end }}
{{- else if semverCompare "<1.34.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "numaloom needs Kubernetes 1.34 or later, and this is %s; only exportOnly.enabled=true works on it" .Capabilities.KubeVersion.Version) }}
{{- end }}
