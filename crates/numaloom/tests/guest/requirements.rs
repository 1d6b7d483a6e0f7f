//! A pod that names a GPURequirements.

use numaloom_testbed::NAMESPACE;

use super::*;

#[test]
fn the_training_example_runs_with_its_gpu_and_that_gpus_cpus() -> Result<()> {
    let node = Node::take()?;
    node.plane.apply(&node.example("training.yaml")?)?;
    node.wait_for_pod("training")?;

    let cgroup = node.cgroup("training", "main")?;
    assert_eq!(cgroup.read("cpuset.cpus.effective")?, "2-3");
    assert_eq!(cgroup.read("cpuset.mems.effective")?, "0");
    assert_eq!(cgroup.read("memory.max")?, (272 << 20).to_string());
    assert_eq!(
        node.exec("training", "main", "echo /dev/testgpu*")?,
        "/dev/testgpu0"
    );
    assert_eq!(
        node.plane.kubectl(&["logs", "training"])?.trim(),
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
