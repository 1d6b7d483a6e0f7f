//! What is offered, and what a container gets.

use super::*;

fn numbers(edits: &Value) -> Vec<String> {
    let nodes = edits["deviceNodes"].as_array().into_iter().flatten();
    nodes
        .map(|it| {
            format!(
                "{} {}:{}",
                it["path"].as_str().unwrap(),
                it["major"],
                it["minor"]
            )
        })
        .collect()
}

#[tokio::test]
async fn mig_instances_go_only_to_those_who_ask_for_them() -> Result<()> {
    let mut node = GpuNode::new(&CLUSTER, "mig", json!({}))?;
    node.driver.add_mig_instance(GPUS[0], 0, 1)?;
    node.driver.add_mig_instance(GPUS[0], 0, 2)?;
    node.driver.answer("0000:82:00.0/mig-mode", 1)?;
    node.host.agent.start()?;
    node.wait_for_gpus("83 81-mig-1-0 81-mig-2-0")?;
    node.plane
        .wait_for_event("mig", "in MIG mode and have no instances: 0000:82:00.0")?;
    let instance = &node.plane.devices("mig")?[3];
    assert_eq!(instance["attributes"]["profile"]["string"], "1g.4gb");
    assert_eq!(instance["capacity"]["memory"]["value"], "4Gi");

    node.submit("whole", gpus(2))?;
    node.wait_until_refused("whole")?;
    let request = json!({"deviceClassName": "mig.numaloom.dev"});
    let (first, _) = node.run("first", request.clone()).await?;
    let edits = node.edits(&first)?;
    assert_eq!(
        numbers(&edits),
        [
            "/dev/nvidia0 195:0",
            "/dev/nvidiactl 195:255",
            "/dev/nvidia-uvm 511:0",
            "/dev/nvidia-uvm-tools 511:1",
            "/dev/nvidia-caps/nvidia-cap10 236:10",
            "/dev/nvidia-caps/nvidia-cap11 236:11"
        ]
    );
    node.host.agent.start()?;
    assert_eq!(node.edits(&first)?, edits);
    assert_eq!(
        node.run("second", request).await?.1,
        ["gpu-0000-81-00-0-mig-2-0"]
    );
    Ok(())
}

#[tokio::test]
async fn a_shared_gpu_is_divided_by_memory_and_is_whole_by_default() -> Result<()> {
    let mut node = GpuNode::new(&CLUSTER, "shared-gpus", json!({"shared": true}))?;
    node.host.agent.start()?;
    let part = |memory| json!({"deviceClassName": "gpu.numaloom.dev", "capacity": {"requests": {"memory": memory}}});
    for (name, request, bus) in [
        ("a", part("10G"), 81),
        ("b", gpus(1), 82),
        ("c", part("6Gi"), 81),
        ("d", part("1Gi"), 83),
    ] {
        assert_eq!(
            node.run(name, request).await?.1,
            [format!("gpu-0000-{bus}-00-0")],
            "{name}"
        );
    }
    node.submit("e", gpus(1))?;
    node.wait_until_refused("e")?;

    node.host.agent.start()?;
    let held = (9537 + 6144_u64) << 20;
    let line =
        format!("numaloom_device_held{{device=\"gpu-0000-81-00-0\",resource=\"memory\"}} {held}\n");
    let metrics = node.host.agent.wait_for_page("/metrics", &line)?;
    assert!(!metrics.contains("ClaimConflict"), "{metrics}");
    Ok(())
}

#[tokio::test]
async fn a_claim_follows_its_gpu_through_an_upgrade_that_nothing_of_ours_blocks() -> Result<()> {
    let mut node = GpuNode::new(&CLUSTER, "upgrade", json!({}))?;
    node.host.agent.start()?;
    node.wait_until_in_use("", false)?;
    let (claim, _) = node.run("a", gpus(1)).await?;
    let edits = node.edits(&claim)?;
    assert_eq!(numbers(&edits)[0], "/dev/nvidia0 195:0");
    assert_eq!(edits["env"][3], "NVIDIA_VISIBLE_DEVICES=void");
    // Only the GPU that is at work is watched.
    node.wait_until_in_use(GPUS[0], true)?;
    node.wait_until_in_use(GPUS[1], false)?;

    let label = |value| {
        let label = format!("nvidia.com/gpu.deploy.operator-validator={value}");
        node.plane
            .kubectl(&["label", "--overwrite", "node/upgrade", &label])
    };
    label("paused-for-driver-upgrade")?;
    node.plane
        .wait_for_event("upgrade", "NVML is left closed")?;
    node.wait_until_in_use("", false)?;
    node.wait_for_gpus("")?;
    node.remove("proc/driver/nvidia")?;
    node.remove("run/nvidia/driver")?;
    wait_for("the spec to go", PATIENCE, || {
        ensure!(node.edits(&claim).is_err());
        Ok(())
    })?;
    let refusal = node.prepare(&claim).await.unwrap_err().to_string();
    assert!(refusal.contains("its driver is not loaded"), "{refusal}");

    let driver = NvidiaDriver::install(&node.host.agent.path("root"), DRIVER_ROOT, "580.2")?;
    for (address, minor) in GPUS.into_iter().zip([2, 0, 1]) {
        driver.bind(address, minor)?;
    }
    label("true")?;
    let edits = wait_for("the spec to return", PATIENCE, || node.edits(&claim))?;
    assert_eq!(numbers(&edits)[0], "/dev/nvidia2 195:2");
    let mounts: Vec<_> = (edits["mounts"].as_array().context("no mounts")?.iter())
        .map(|it| json!([it["containerPath"], it["hostPath"]]))
        .collect();
    let library = "/run/nvidia/driver/usr/lib64/libnvidia-ml.so.580.2";
    assert_eq!(
        json!(mounts),
        json!([
            [
                "/usr/bin/nvidia-smi",
                "/run/nvidia/driver/usr/bin/nvidia-smi"
            ],
            ["/usr/lib/libnvidia-ml.so.1", library],
            ["/usr/lib64/libnvidia-ml.so.1", library],
        ])
    );
    node.wait_for_gpus("81 82 83")?;

    // Neither an agent that was killed nor a claim that has ended leaves the library open.
    node.wait_until_in_use(GPUS[0], true)?;
    node.host.agent.start()?;
    node.wait_until_in_use(GPUS[0], true)?;
    node.unprepare(&claim).await?;
    node.wait_until_in_use("", false)
}

#[tokio::test]
async fn a_library_that_hangs_crashes_or_is_missing_stops_no_claim() -> Result<()> {
    let mut node = GpuNode::new(&CLUSTER, "no-nvml", json!({"nvmlTimeoutSeconds": 5}))?;
    node.driver.answer("init", "hang")?;
    node.host.agent.start()?;
    node.plane
        .wait_for_event("no-nvml", "NVML did not answer within 5s")?;
    node.wait_for_gpus("81 82 83")?;
    let (claim, _) = node.run("a", gpus(1)).await?;
    node.unprepare(&claim).await?;

    node.driver.answer("init", "crash")?;
    node.plane.wait_for_event("no-nvml", "SIGABRT")?;
    node.driver.answer("init", 0)?;
    (node.host.agent).wait_for_page(
        "/metrics",
        "numaloom_gpu_healthy{device=\"gpu-0000-81-00-0\"} 1",
    )?;

    node.remove("run/nvidia/driver")?;
    node.plane
        .wait_for_event("no-nvml", "check the chart's nvidia.enabled")?;
    let (claim, _) = node.run("b", gpus(1)).await?;
    assert_eq!(node.edits(&claim)?["mounts"], Value::Null);
    node.unprepare(&claim).await
}
