//! Faults, and recoveries from them.

use futures::StreamExt;
use numaloom_kubelet::{Health, HealthVersion};

use super::*;

/// Waits until the kubelet is told this of each GPU on these buses.
async fn wait_for_health(
    node: &GpuNode<'_>,
    version: HealthVersion,
    expected: &[(u8, Health)],
) -> Result<()> {
    let mut reports = node.kubelet().await?.watch_health(version).await?;
    let mut last = Vec::new();
    let seen = tokio::time::timeout(PATIENCE, async {
        while let Some(report) = reports.next().await {
            last = report?;
            let is_told = |(bus, health): &(u8, Health)| {
                let name = format!("gpu-0000-{bus}-00-0");
                (last.iter())
                    .any(|it| it.pool == node.name && it.device == name && it.health == *health)
            };
            if expected.iter().all(is_told) {
                return Ok(());
            }
        }
        anyhow::bail!("the stream ended")
    });
    seen.await.with_context(|| format!("{last:?}"))?
}

#[tokio::test]
async fn errors_taint_their_gpu_until_it_recovers_and_an_applications_do_not() -> Result<()> {
    let mut node = GpuNode::new(&CLUSTER, "xid", json!({"recoverySeconds": 0}))?;
    node.host.agent.start()?;
    let (claim, _) = node.run("all", gpus(3)).await?;
    // With NVML mute, only events tell anything, and nothing can recover.
    node.wait_until_in_use(GPUS[2], true)?;
    node.driver.answer("init", 999)?;
    (node.driver).answer(
        "events",
        "0000:81:00.0 13\n0000:81:00.0 31\n0000:82:00.0 119\n0000:83:00.0 ecc",
    )?;
    node.wait_for_gpus("81 82!xid-119 83!ecc")?;
    (node.plane).wait_for_event(
        "xid",
        "GPU 0000:82:00.0 is unhealthy: it has reported XID 119",
    )?;
    for version in [HealthVersion::V1alpha1, HealthVersion::V1] {
        wait_for_health(
            &node,
            version,
            &[(82, Health::Unhealthy("it has reported XID 119".into()))],
        )
        .await?;
    }

    node.driver.answer("0000:81:00.0/error", 15)?;
    node.wait_for_gpus("81!lost 82!xid-119 83!ecc")?;

    node.driver.answer("events", "")?;
    node.driver.answer("0000:81:00.0/error", "")?;
    node.driver.answer("0000:83:00.0/ecc", 1)?;
    node.driver.answer("init", 0)?;
    node.wait_for_gpus("81 82 83!ecc")?;
    wait_for_health(
        &node,
        HealthVersion::V1,
        &[(81, Health::Healthy), (82, Health::Healthy)],
    )
    .await?;

    // A restart neither forgets the fault nor writes it again.
    node.unprepare(&claim).await?;
    let version =
        || anyhow::Ok(CLUSTER.plane.slices("xid")?[0]["metadata"]["resourceVersion"].clone());
    let before = version()?;
    node.host.agent.start()?;
    assert_eq!(version()?, before);

    node.plane.kubectl(&[
        "-n",
        "xid",
        "delete",
        "pod/all",
        "resourceclaim/all",
        "--force",
    ])?;
    node.submit("again", gpus(3))?;
    node.wait_until_refused("again")?;
    node.driver.answer("0000:83:00.0/ecc", 0)?;
    node.wait_until_bound("again").map(drop)
}

#[tokio::test]
async fn a_gpu_that_vanishes_under_a_claim_renames_no_other_and_lends_it_none() -> Result<()> {
    let mut node = GpuNode::new(&CLUSTER, "vanish", json!({}))?;
    node.host.agent.start()?;
    let (claim, _) = node.run("a", gpus(1)).await?;
    node.remove("sys/bus/pci/devices/0000:81:00.0")?;
    node.driver.bind(GPUS[1], 0)?;
    node.wait_for_gpus("82 83")?;
    let expected = [
        (81, Health::Unhealthy("it is gone".into())),
        (82, Health::Healthy),
    ];
    wait_for_health(&node, HealthVersion::V1alpha1, &expected).await?;
    wait_for("the spec to go", PATIENCE, || {
        ensure!(node.edits(&claim).is_err());
        Ok(())
    })?;

    node.host.agent.start()?;
    wait_for_health(&node, HealthVersion::V1alpha1, &expected).await?;
    assert!(node.edits(&claim).is_err());

    node.driver.bind(GPUS[0], 1)?;
    node.host.add_gpu(GPUS[0])?;
    node.wait_for_gpus("81 82 83")?;
    wait_for_health(&node, HealthVersion::V1alpha1, &[(81, Health::Healthy)]).await?;
    let edits = wait_for("the spec to return", PATIENCE, || node.edits(&claim))?;
    assert_eq!(edits["deviceNodes"][0]["path"], "/dev/nvidia1");
    Ok(())
}

#[tokio::test]
async fn a_server_without_taints_never_sees_a_broken_gpu() -> Result<()> {
    let cluster = Cluster::on(ControlPlane::start_without_gate("DRADeviceTaints")?)?;
    let mut node = GpuNode::new(&cluster, "untainted", json!({}))?;
    node.driver.answer("0000:82:00.0/error", 15)?;
    node.host.agent.start()?;
    node.wait_for_gpus("81 83")?;
    assert_eq!(
        node.plane.slices("untainted")?[0]["spec"]["pool"]["generation"],
        1
    );
    assert_eq!(node.run("a", gpus(2)).await?.1.len(), 2);
    node.driver.answer("0000:82:00.0/error", "")?;
    node.wait_for_gpus("81 82 83")
}
