//! NVIDIA GPUs behind a stand-in library, with the real scheduler.

mod devices;
mod health;
mod rivals;

use std::fs;

use anyhow::Context;
use numaloom_kubelet::{ClaimRef, KubeletClient};
use numaloom_testbed::NvidiaDriver;

use super::host::Host;
use super::*;

const GPUS: [&str; 3] = ["0000:81:00.0", "0000:82:00.0", "0000:83:00.0"];
const DRIVER_ROOT: &str = "/run/nvidia/driver";

/// A node with three GPUs, and a namespace of the same name for its pods.
struct GpuNode<'a> {
    plane: &'a ControlPlane,
    name: &'static str,
    host: Host,
    driver: NvidiaDriver,
}

impl<'a> GpuNode<'a> {
    /// Its agent is not started yet. `gpus` is that part of its settings.
    fn new(cluster: &'a Cluster, name: &'static str, gpus: Value) -> Result<Self> {
        let plane = &cluster.plane;
        plane.create_namespace(name)?;
        plane.add_node(name, &[("cpu", "8")])?;
        let host = Host::new(cluster, name)?;
        host.write(
            "settings.yaml",
            json!({"rescanSeconds": 1, "gpus": gpus}).to_string(),
        )?;
        let driver = NvidiaDriver::install(&host.agent.path("root"), DRIVER_ROOT, "570.1")?;
        for (address, minor) in GPUS.into_iter().zip(0..) {
            host.add_gpu(address)?;
            driver.bind(address, minor)?;
        }
        Ok(Self {
            plane,
            name,
            host,
            driver,
        })
    }

    fn remove(&self, folder: &str) -> Result<()> {
        Ok(fs::rename(
            self.host.agent.path("root").join(folder),
            self.host.agent.path(&folder.replace('/', "-")),
        )?)
    }

    /// Creates a claim with one request, and its pod.
    fn submit(&self, name: &str, request: Value) -> Result<()> {
        let metadata = json!({"name": name, "namespace": self.name});
        let devices = json!({"requests": [{"name": "gpu", "exactly": request}]});
        let claim = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": {"devices": devices}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {
            "nodeSelector": {"kubernetes.io/hostname": self.name},
            "resourceClaims": [{"name": "claim", "resourceClaimName": name}],
            "containers": [{"name": "main", "image": "none", "resources": {"claims": [{"name": "claim"}]}}],
        }});
        (self.plane)
            .apply(&json!({"apiVersion": "v1", "kind": "List", "items": [claim, pod]}).to_string())
    }

    fn wait_until_bound(&self, name: &str) -> Result<ClaimRef> {
        wait_for("the pod to be bound", PATIENCE, || {
            let both =
                &(self.plane).get_json(&["-n", self.name, "pod,resourceclaim", name])?["items"];
            ensure!(
                both[0]["spec"]["nodeName"] == self.name,
                "{}",
                both[0]["status"]
            );
            let uid = both[1]["metadata"]["uid"].as_str().context("no UID")?;
            Ok(ClaimRef::new(self.name, name, uid))
        })
    }

    fn wait_until_refused(&self, name: &str) -> Result<()> {
        wait_for("the scheduler to refuse the pod", PATIENCE, || {
            let status = &self.plane.get_json(&["-n", self.name, "pod", name])?["status"];
            ensure!(
                status.to_string().contains("cannot allocate all claims"),
                "{status}"
            );
            Ok(())
        })
    }

    async fn kubelet(&self) -> Result<KubeletClient> {
        Ok(KubeletClient::register(&self.host.agent.path("kubelet"), "numaloom.dev").await?)
    }

    /// Returns the names of the claim's devices.
    async fn prepare(&self, claim: &ClaimRef) -> Result<Vec<String>> {
        let mut answers = (self.kubelet().await?)
            .prepare(std::slice::from_ref(claim))
            .await?;
        let devices = answers.remove(0).map_err(anyhow::Error::msg)?;
        Ok(devices.into_iter().map(|it| it.device).collect())
    }

    async fn unprepare(&self, claim: &ClaimRef) -> Result<()> {
        let mut answers = (self.kubelet().await?)
            .unprepare(std::slice::from_ref(claim))
            .await?;
        answers.remove(0).map_err(anyhow::Error::msg)
    }

    async fn run(&self, name: &str, request: Value) -> Result<(ClaimRef, Vec<String>)> {
        self.submit(name, request)?;
        let claim = self.wait_until_bound(name)?;
        let devices = self.prepare(&claim).await?;
        Ok((claim, devices))
    }

    /// What the first device of a claim's CDI spec gives.
    fn edits(&self, claim: &ClaimRef) -> Result<Value> {
        let file = format!("cdi/numaloom.dev-claim_{}.json", claim.uid);
        let spec: Value = serde_json::from_slice(&fs::read(self.host.agent.path(&file))?)?;
        Ok(spec["devices"][0]["containerEdits"].clone())
    }

    /// Each GPU's bus, with its taint's value after a `!`. The NUMA devices must be there too.
    fn wait_for_gpus(&self, expected: &str) -> Result<()> {
        wait_for(&format!("the GPUs {expected:?}"), PATIENCE, || {
            let devices = self.plane.devices(self.name)?;
            let brief = |device: &Value| {
                let name = device["name"].as_str()?.strip_prefix("gpu-0000-")?;
                let taint = device["taints"][0]["value"].as_str();
                Some(
                    name.replace("-00-0", "")
                        + &taint.map(|it| format!("!{it}")).unwrap_or_default(),
                )
            };
            let gpus: Vec<_> = devices.iter().filter_map(brief).collect();
            ensure!(
                gpus.join(" ") == expected && devices.len() == gpus.len() + 2,
                "they are {gpus:?}"
            );
            Ok(())
        })
    }

    fn wait_until_in_use(&self, address: &str, expected: bool) -> Result<()> {
        wait_for(
            &format!("the use of {address:?} to be {expected}"),
            PATIENCE,
            || {
                ensure!(self.driver.is_in_use(address)? == expected);
                Ok(())
            },
        )
    }
}

fn gpus(count: u32) -> Value {
    json!({"deviceClassName": "gpu.numaloom.dev", "count": count})
}
