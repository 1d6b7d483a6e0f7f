{{- if not .Values.exportOnly.enabled }}
{{- $name := printf "%s-agent" (include "numaloom.name" .) }}
{{- $paths := .Values.hostPaths }}
{{- $readOnly := concat (list $paths.kubeletDir $paths.staticCdiDir) ($paths.kubeletConfigDirs | default list) | uniq }}
{{- $driverRoot := .Values.nvidia.driverRoot | default "" }}
{{- $driverDirs := list }}
{{- if .Values.nvidia.enabled }}
{{- /* The GPU Operator mounts its driver root anew at each upgrade, which only a mount of the parent follows. */}}
{{- $usual := dict "." (list "/run/nvidia" "/usr") "/" (list "/usr") "/run/nvidia/driver" (list "/run/nvidia") }}
{{- $driverDirs = get $usual (clean $driverRoot) | default (list (clean $driverRoot)) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "numaloom.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "numaloom.agentSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "numaloom.agentSelector" . | nindent 8 }}
        {{- with .Values.agent.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # The agent reads its settings once, so a change must restart it.
        numaloom.dev/settings-checksum: {{ include "numaloom.agentConfig" . | sha256sum | quote }}
        {{- with .Values.agent.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.agent.priorityClassName | quote }}
      hostNetwork: {{ .Values.agent.hostNetwork }}
      enableServiceLinks: false
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 8 }}
      {{- range $field := list "affinity" "tolerations" "imagePullSecrets" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "numaloom.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --root=/host
            - --config=/etc/numaloom/config.yaml
            - {{ printf "--kubelet-dir=%s" $paths.kubeletDir | quote }}
            - {{ printf "--cdi-dir=%s" $paths.cdiDir | quote }}
            - {{ printf "--static-cdi-dir=%s" $paths.staticCdiDir | quote }}
            - {{ printf "--nri-socket=%s" $paths.nriSocket | quote }}
            {{- if .Values.nvidia.enabled }}
            - --require-nvidia-libraries
            {{- end }}
            {{- with $driverRoot }}
            - {{ printf "--nvidia-driver-root=%s" . | quote }}
            {{- end }}
            - --state-dir=/var/lib/numaloom
            - --listen=:{{ .Values.agent.port }}
            - --log-level={{ .Values.agent.logLevel }}
          env:
            {{- range $variable, $field := dict "NODE_NAME" "spec.nodeName" "POD_NAMESPACE" "metadata.namespace" "POD_UID" "metadata.uid" }}
            - name: {{ $variable }}
              valueFrom:
                fieldRef: {fieldPath: {{ $field }}}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.agent.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{- toYaml .Values.agent.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Root owns the sockets and the cgroup files.
            runAsUser: 0
            {{- if .Values.nvidia.enabled }}
            # Nothing less lets a container open GPUs that it was not allocated.
            privileged: true
            {{- else }}
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
            readOnlyRootFilesystem: true
            # Where SELinux enforces, the usual container type may not touch host files.
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: config, mountPath: /etc/numaloom, readOnly: true}
            - {name: state, mountPath: /var/lib/numaloom}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: cgroup, mountPath: /host/sys/fs/cgroup}
            - {name: proc, mountPath: /host/proc, readOnly: true}
            {{- range $index, $path := $readOnly }}
            - name: host-{{ $index }}
              mountPath: {{ printf "/host%s" $path | quote }}
              readOnly: true
              # Pods' volumes are mounted under the kubelet's folder. Their unmounts must reach us too.
              mountPropagation: {{ eq $path $paths.kubeletDir | ternary "HostToContainer" "None" }}
            {{- end }}
            {{- range $index, $path := $driverDirs }}
            - name: nvidia-{{ $index }}
              mountPath: {{ printf "/host%s" $path | quote }}
              readOnly: true
              mountPropagation: HostToContainer
            {{- end }}
            # The kubelet and the runtime are told these paths, so they are the same as on the host.
            - {name: registry, mountPath: {{ printf "%s/plugins_registry" $paths.kubeletDir | quote }}}
            - {name: plugin, mountPath: {{ printf "%s/plugins/numaloom.dev" $paths.kubeletDir | quote }}}
            - {name: cdi, mountPath: {{ $paths.cdiDir | quote }}}
            # The folder, since the runtime makes a new socket each time it starts.
            - {name: nri, mountPath: {{ dir $paths.nriSocket | quote }}, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: proc, hostPath: {path: /proc, type: Directory}}
        - {name: registry, hostPath: {path: {{ printf "%s/plugins_registry" $paths.kubeletDir | quote }}, type: Directory}}
        {{- $made := dict "state" $paths.stateDir "plugin" (printf "%s/plugins/numaloom.dev" $paths.kubeletDir) "cdi" $paths.cdiDir "nri" (dir $paths.nriSocket) }}
        {{- range $index, $path := $readOnly }}{{ $_ := set $made (printf "host-%d" $index) $path }}{{ end }}
        {{- range $index, $path := $driverDirs }}{{ $_ := set $made (printf "nvidia-%d" $index) $path }}{{ end }}
        {{- range $volume, $path := $made }}
        - {name: {{ $volume }}, hostPath: {path: {{ $path | quote }}, type: DirectoryOrCreate}}
        {{- end }}
{{- end }}
