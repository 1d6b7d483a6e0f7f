# A GPU, with two CPUs and memory from its own NUMA node. A real job would ask for more, such as
# {count: 4, memory: 80G, cpusPerGPU: 12, hostMemoryPerGPU: 100Gi}.
apiVersion: gpu.numaloom.dev/v1alpha1
kind: GPURequirements
metadata:
  name: trainer
spec:
  count: 1
  cpusPerGPU: 2
  hostMemoryPerGPU: 256Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: training
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: gpus, resourceClaimTemplateName: trainer}
  containers:
    - name: main
      image: busybox
      # A launcher would start one worker for each entry, on that entry's CPUs.
      command: [sh, -c, 'echo "GPU=CPUs: $NUMALOOM_GPU_CPUS"; exec sleep 86400']
      resources:
        claims:
          - name: gpus
        # The claim is added to this.
        limits: {memory: 16Mi}
