//! The agent, under the chart's service account, with a real API server and scheduler. Each test has nodes of its own.

#![cfg(test)]

mod account;
mod controller;
mod controller_certificates;
mod differential;
mod export;
mod gpu;
mod gpus;
mod host;
mod kubelet_settings;
mod planning;
mod preparing;
mod publishing;
mod webhook;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use numaloom_testbed::{ControlPlane, NAMESPACE, SimulatedAgent, wait_for};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(60);

struct Cluster {
    plane: ControlPlane,
    agent_kubeconfig: PathBuf,
}

static CLUSTER: LazyLock<Cluster> =
    LazyLock::new(|| Cluster::on(ControlPlane::start().unwrap()).unwrap());

impl Cluster {
    fn on(plane: ControlPlane) -> Result<Self> {
        // No node has this label, so the DaemonSet makes no pods.
        plane.install_chart(&json!({"nodeSelector": {"numaloom.dev/enabled": "true"}}))?;
        let agent_kubeconfig = plane.service_account_kubeconfig(NAMESPACE, "numaloom-agent")?;
        Ok(Self {
            plane,
            agent_kubeconfig,
        })
    }

    fn agent(&self, node: &str) -> Result<SimulatedAgent> {
        SimulatedAgent::new(
            Path::new(env!("CARGO_BIN_EXE_numaloom")),
            &self.agent_kubeconfig,
            node,
        )
    }
}

/// Each device of a node with its capacities, as in `numa-0 cpu=2 memory=8Gi`.
fn offer(node: &str) -> Result<Vec<String>> {
    let line = |device: &Value| {
        let capacities = device["capacity"].as_object().into_iter().flatten();
        let amounts = capacities
            .map(|(name, capacity)| format!(" {name}={}", capacity["value"].as_str().unwrap()));
        format!(
            "{}{}",
            device["name"].as_str().unwrap(),
            amounts.collect::<String>()
        )
    };
    Ok(CLUSTER.plane.devices(node)?.iter().map(line).collect())
}

fn wait_for_offer(node: &str, expected: &[&str]) -> Result<()> {
    wait_for(&format!("the offer {expected:?}"), PATIENCE, || {
        let offer = offer(node)?;
        ensure!(offer == expected, "it is {offer:?}");
        Ok(())
    })
}
