image:
  # No image is published. Build one with `cargo xtask image` and push it to your registry.
  repository: numaloom
  # The chart's appVersion, where empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The nodes that run the agent. To try numaloom on a few, label them and name the label here:
#   nodeSelector: {numaloom.dev/enabled: "true"}
nodeSelector: {}
affinity: {}
# GPU and real-time nodes are usually tainted, and are the ones that need the agent.
tolerations:
  - operator: Exists

# The agent's settings on every node. docs/agent.md describes them.
settings:
  wholeCoresOnly: false
  gpus:
    enabled: true
  kubelet:
    # `files` reads the kubelet's flags, config file and drop-ins. `configz` asks the kubelet
    # through the API server, which needs `get` on nodes/proxy: a wide permission.
    source: files
  slicePadding: auto
  rescanSeconds: 10

# Settings for groups of nodes. A node takes those of the first group whose labels it has.
#   - name: telco
#     nodeSelector: {node-role.kubernetes.io/telco: ""}
#     settings: {wholeCoresOnly: true}
nodeGroups: []

# Where things are on the nodes.
hostPaths:
  kubeletDir: /var/lib/kubelet
  # Folders besides kubeletDir that hold the kubelet's config file or drop-ins. Mounted read-only.
  kubeletConfigDirs: [/etc/kubernetes]
  nriSocket: /var/run/nri/nri.sock
  cdiDir: /var/run/cdi
  # Where GPU vendors' tools keep CDI specs that outlive a reboot. Mounted read-only.
  staticCdiDir: /etc/cdi
  stateDir: /var/lib/numaloom

agent:
  # Serves /healthz, /readyz and /metrics.
  port: 9476
  logLevel: info
  hostNetwork: false
  priorityClassName: system-node-critical
  # No CPU limit: every container on the node waits for the agent's answer before it starts.
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  podAnnotations: {}
  podLabels: {}

deviceClasses:
  # Turn this off in a second release, for nodes whose hostPaths differ.
  create: true
