//! CPUs, memory, hugepages and GPUs from one NUMA node, for Kubernetes pods.

fn main() {}
