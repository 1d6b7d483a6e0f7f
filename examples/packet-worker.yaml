# Shaped like a DPDK workload: pinned CPUs, a HugePages volume, an init container and a sidecar.
# The amounts stand once, in the claim.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: packet-worker
spec:
  spec:
    devices:
      requests:
        - name: host
          exactly:
            deviceClassName: numa.numaloom.dev
            capacity:
              requests: {cpu: "2", memory: 128Mi, hugepages_2Mi: 32Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: packet-worker
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: host, resourceClaimTemplateName: packet-worker}
  initContainers:
    - name: log-shipper
      image: busybox
      command: [sleep, "86400"]
      restartPolicy: Always
      resources:
        limits: {cpu: 200m, memory: 32Mi}
    - name: reserve-pages
      image: busybox
      command: [fallocate, -l, 16M, /hugepages/mempool]
      resources:
        claims: [{name: host}]
      volumeMounts:
        - {name: hugepages, mountPath: /hugepages}
  containers:
    - name: main
      image: busybox
      command: [sleep, "86400"]
      resources:
        claims: [{name: host}]
      volumeMounts:
        - {name: hugepages, mountPath: /hugepages}
  volumes:
    - {name: hugepages, emptyDir: {medium: HugePages}}
