# A pod with no claim. It runs on the shared pool: the CPUs that no claim holds.
apiVersion: v1
kind: Pod
metadata:
  name: ordinary
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox
      command: [sleep, "86400"]
