//! The environment variables that tell a workload what it has. We write them, and never read them.

use numaloom_placement::Assignment;
use numaloom_topology::Machine;

/// Every variable is always set, if only to nothing, so that a container's own values replace its claim's.
pub(crate) fn variables(machine: &Machine, assignment: &Assignment) -> [(&'static str, String); 3] {
    let gpus: Vec<_> = assignment
        .cpus_by_gpu(machine)
        .iter()
        .map(|(gpu, cpus)| format!("{gpu}={cpus}"))
        .collect();
    [
        ("NUMALOOM_CPUS", assignment.cpus.to_string()),
        ("NUMALOOM_NUMA_NODES", assignment.numa_nodes.to_string()),
        ("NUMALOOM_GPU_CPUS", gpus.join(";")),
    ]
}
