# Two CPUs on two different cores, and the shared pool as well for the pod's other threads.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: spread
spec:
  spec:
    devices:
      requests:
        - name: cpus
          exactly:
            deviceClassName: numa.numaloom.dev
            selectors:
              - cel: {expression: 'device.attributes["resource.kubernetes.io"].numaNode == 1'}
            capacity:
              requests: {cpu: "2"}
      config:
        - opaque:
            driver: numaloom.dev
            parameters:
              apiVersion: numaloom.dev/v1alpha1
              kind: CPUConfig
              placement: spread
              sharedPool: true
---
apiVersion: v1
kind: Pod
metadata:
  name: spread
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: cpus, resourceClaimTemplateName: spread}
  containers:
    - name: main
      image: busybox
      command: [sleep, "86400"]
      resources:
        claims:
          - name: cpus
        requests: {cpu: "2"}
