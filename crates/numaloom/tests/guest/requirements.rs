//! A pod that names a GPURequirements.

use std::time::Duration;

use numaloom_testbed::{NAMESPACE, wait_for};

use super::*;

#[test]
fn the_training_example_runs_with_its_gpu_and_that_gpus_cpus() -> Result<()> {
    let node = Node::take()?;
    // The guest is smaller than the machine that the example is written for.
    let example = (node.example("training.yaml")?)
        .replace("parallelism: 2", "parallelism: 1")
        .replace(
            "count: 4, memory: 80G, cpusPerGPU: 12, hostMemoryPerGPU: 100Gi",
            "count: 1, cpusPerGPU: 2, hostMemoryPerGPU: 256Mi",
        );
    node.plane.apply(&example)?;
    let outcome = check_the_worker(&node);
    node.plane.kubectl(&["delete", "job", "training"])?;
    outcome
}

fn check_the_worker(node: &Node) -> Result<()> {
    let pod = &wait_for("the Job's pod", Duration::from_secs(120), || {
        let name = "-o=jsonpath={.items[0].metadata.name}";
        node.plane
            .kubectl(&["get", "pods", "-l=job-name=training", name])
    })?;
    node.wait_for_pod(pod)?;

    let cgroup = node.cgroup(pod, "main")?;
    assert_eq!(cgroup.read("cpuset.cpus.effective")?, "2-3");
    assert_eq!(cgroup.read("cpuset.mems.effective")?, "0");
    assert_eq!(cgroup.read("memory.max")?, (272 << 20).to_string());
    assert_eq!(
        node.exec(pod, "main", "echo /dev/testgpu*")?,
        "/dev/testgpu0"
    );
    assert_eq!(
        node.plane.kubectl(&["logs", pod])?.trim(),
        "GPU=CPUs: 0000:41:00.0=2-3"
    );

    let is_prepared = "--for=jsonpath={.status.gpus[0].claims[0].prepared}=true";
    node.plane.kubectl(&[
        "wait",
        "nodegpuslices/guest",
        "-n",
        NAMESPACE,
        is_prepared,
        "--timeout=120s",
    ])?;
    node.plane.kubectl(&[
        "wait",
        "gpurequirements/trainer",
        "--for=condition=Satisfiable",
        "--timeout=120s",
    ])?;
    Ok(())
}
