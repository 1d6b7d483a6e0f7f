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
    # Let claims share a GPU by amounts of its memory, which are counted and not enforced.
    shared: false
  kubelet:
    # `files` reads the kubelet's flags, config file and drop-ins. `configz` asks the kubelet
    # through the API server, which needs `get` on nodes/proxy: a wide permission.
    source: files
  # The node's topology, for Volcano and for schedulers that read NodeResourceTopology.
  # docs/volcano.md describes it.
  export:
    numatopology: false
    nodeResourceTopology: false
  slicePadding: auto
  rescanSeconds: 10

# Settings for groups of nodes. A node takes those of the first group whose labels it has.
#   - name: telco
#     nodeSelector: {node-role.kubernetes.io/telco: ""}
#     settings: {wholeCoresOnly: true}
nodeGroups: []

# For a cluster that uses no DRA: install nothing but a DaemonSet of `numaloom export`. It
# publishes what settings.export turns on, or else Numatopology. Its pods take the values under `agent`.
exportOnly:
  enabled: false
  # Such as --res-reserved=cpu=2. The host's folders are under /host.
  extraArgs: []

# How claims are counted against nodes. docs/accounting.md describes it.
accounting:
  # `native` or `emulated` forces a mode.
  mode: auto
  # The most CPUs that any node hands out as one unit. Where unset it is 2 if any node has
  # wholeCoresOnly, and otherwise 1. Raise it for cores of more than two threads.
  largestCpuStep: null
  # What a GPU costs its host. A GPU takes the first entry with its product, or with none.
  #   - product: NVIDIA H100 80GB HBM3
  #     perPod: {memory: 1Gi}
  #     perContainer: {cpu: 100m, memory: 256Mi}
  gpuOverhead: []

# docs/gpus.md describes it.
nvidia:
  # Turn this on for NVIDIA GPUs: it gives their memory, links and health, and puts the driver's
  # libraries into containers. NVML opens the GPUs, so the agent then runs privileged.
  enabled: false
  # The folder that the driver is installed in. Where empty, the GPU Operator's and then `/`.
  driverRoot: ""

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
    # Room for the child processes that load NVML.
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}

# docs/controller.md describes it.
controller:
  # A cluster needs one. Turn this off in a second release.
  enabled: true
  replicas: 2
  # Serves /healthz, /readyz and /metrics.
  port: 9477
  logLevel: info
  # For a cluster whose API server cannot reach pods' own addresses.
  hostNetwork: false
  priorityClassName: system-cluster-critical
  # Set it to null where the platform assigns one, as OpenShift does.
  runAsUser: 65532
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  affinity: {}
  tolerations: []
  podAnnotations: {}
  podLabels: {}

webhook:
  # In the emulated mode without it, a pod's own requests must cover its claims.
  enabled: true
  port: 9443
  # `self-managed`, by the controller, or `cert-manager`.
  certificates: self-managed

deviceClasses:
  # Turn this off in a second release, for nodes whose hostPaths differ.
  create: true

crds:
  # Turn this off in a second release, or to apply `numaloom crds` yourself. An uninstall keeps them.
  create: true
