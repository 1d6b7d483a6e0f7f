# Two CPUs, memory, hugepages and a GPU, all from one NUMA node.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: aligned
spec:
  spec:
    devices:
      requests:
        - name: host
          exactly:
            deviceClassName: numa.numaloom.dev
            capacity:
              requests: {cpu: "2", memory: 256Mi, hugepages_2Mi: 16Mi}
        - name: gpu
          exactly:
            deviceClassName: gpu.numaloom.dev
      constraints:
        - matchAttribute: resource.kubernetes.io/numaNode
---
apiVersion: v1
kind: Pod
metadata:
  name: aligned
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: aligned, resourceClaimTemplateName: aligned}
  containers:
    - name: main
      image: busybox
      command: [sleep, "86400"]
      resources:
        claims:
          - name: aligned
        # The claim is added to this. Without a limit, the container could fill its NUMA node.
        limits: {memory: 16Mi}
      volumeMounts:
        - {name: hugepages, mountPath: /hugepages}
  volumes:
    - {name: hugepages, emptyDir: {medium: HugePages}}
