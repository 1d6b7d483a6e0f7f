apiVersion: v2
name: numaloom
description: Gives a pod CPUs, memory, hugepages and GPUs from the same NUMA node
type: application
version: 0.1.0
appVersion: "0.1.0"
# For exportOnly. All else needs 1.34, which templates/export.yaml checks.
kubeVersion: ">=1.28.0-0"
keywords: [dra, nri, numa, gpu, hugepages]
