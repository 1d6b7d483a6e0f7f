//! Eight plain groups where seven GPUs are free: the real scheduler's refusal beside ours.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::runtime::wait::await_condition;
use numaloom_testbed::{ControlPlane, NAMESPACE, SimulatedAgent, wait_for};
use serde_json::json;

use super::inputs::{claim, plain_groups, pod};
use super::{keep, list, time};
use crate::report;

/// A different GPU is taken on each.
const NODES: usize = 8;
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) async fn measure(binary: &Path) -> Result<()> {
    let plane = ControlPlane::start()?;
    let _agents = occupied_nodes(&plane, binary)?;
    plane.apply(&claim("eight", plain_groups(8)).to_string())?;
    let pending = pod(
        "eight",
        json!({"name": "gpus", "resourceClaimName": "eight"}),
    );

    let pods = Api::<Pod>::default_namespaced(
        numaloom_daemon::cluster::connect(Some(plane.kubeconfig()), None).await?,
    );
    pods.create(&Default::default(), &serde_json::from_value(pending)?)
        .await?;
    let began = Instant::now();
    let is_refused = |pod: Option<&Pod>| {
        json!(pod)["status"]
            .to_string()
            .contains("cannot allocate all claims")
    };
    tokio::time::timeout(PATIENCE, await_condition(pods, "eight", is_refused)).await??;
    let theirs = began.elapsed().as_secs_f64() * 1000.0;

    let dump = plane.kubectl(&[
        "get",
        "nodes,resourceslices,deviceclasses,resourceclaims,pods",
        "-o",
        "json",
    ])?;
    drop(plane);
    let mut explain = Command::new(binary);
    explain
        .args(["explain", "eight", "-f"])
        .arg(keep("eight.json", &dump)?);
    let (ours, _) = time(&mut explain, 1, "7 of 8")?;
    report(
        &format!("eight plain groups on {NODES} nodes: the scheduler"),
        format!("{theirs:.1} ms"),
    );
    report("explain, on a dump of that cluster", &ours);
    report(
        "the scheduler's time over our median",
        format!("{:.0}", theirs / ours.percentile(50)),
    );
    Ok(())
}

fn occupied_nodes(plane: &ControlPlane, binary: &Path) -> Result<Vec<SimulatedAgent>> {
    plane.install_chart(&json!({"nodeSelector": {"numaloom.dev/enabled": "true"}}))?;
    let kubeconfig = plane.service_account_kubeconfig(NAMESPACE, "numaloom-agent")?;
    let (mut agents, mut objects) = (Vec::new(), Vec::new());
    for index in 0..NODES {
        let name = format!("node-{index}");
        plane.add_node(&name, &[("cpu", "224"), ("memory", "2Ti")])?;
        let mut agent = SimulatedAgent::new(binary, &kubeconfig, &name)?;
        agent.flag("--machine", "dgx-h100").start()?;
        agents.push(agent);

        let expression = format!("device.attributes['numaloom.dev'].before == {index}");
        let gpu = json!({"deviceClassName": "gpu.numaloom.dev", "selectors": [{"cel": {"expression": expression}}]});
        let mut holder = pod(&name, json!({"name": "gpu", "resourceClaimName": name}));
        holder["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": name});
        objects.extend([
            claim(
                &name,
                json!({"requests": [{"name": "gpu", "exactly": gpu}]}),
            ),
            holder,
        ]);
    }
    plane.apply(&list(objects).to_string())?;
    wait_for("a GPU to be taken on each node", PATIENCE, || {
        let waiting =
            plane.kubectl(&["get", "pods", "-o=name", "--field-selector=spec.nodeName="])?;
        ensure!(waiting.trim().is_empty(), "{waiting} have no node");
        Ok(())
    })?;
    Ok(agents)
}
