# Two workers, each with four GPUs. Every GPU comes with 12 CPUs and 100Gi from its own NUMA node.
apiVersion: gpu.numaloom.dev/v1alpha1
kind: GPURequirements
metadata: {name: trainer}
spec: {count: 4, memory: 80G, cpusPerGPU: 12, hostMemoryPerGPU: 100Gi}
---
apiVersion: batch/v1
kind: Job
metadata: {name: training}
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: trainer}
      containers:
        - name: main
          image: busybox
          # A launcher would start one process for each entry, on that entry's CPUs.
          command: [sh, -c, 'echo "GPU=CPUs: $NUMALOOM_GPU_CPUS"; exec sleep 86400']
          resources:
            claims:
              - name: gpus
            # The claim is added to this.
            limits: {memory: 16Mi}
