//! The exporter on its own, for a made-up host of 224 CPUs, against a real API server.

use std::path::Path;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use numaloom_daemon::cluster::connect;
use numaloom_testbed::{ControlPlane, LocalExporter, NAMESPACE, shared_data};
use serde_json::json;

use crate::agent::resident;
use crate::{Samples, report};

const ACCOUNT: &str = "numaloom-export";
const CPUS: u32 = 224;
const CHANGES: u32 = 300;
/// Ten of its checks.
const IDLE: Duration = Duration::from_secs(30);
/// Spreads the changes over several of its checks, so that some meet one.
const BETWEEN_CHANGES: Duration = Duration::from_millis(37);

pub(crate) async fn measure(binary: &Path) -> Result<()> {
    let Some(shared) = shared_data() else {
        return Ok(());
    };
    let plane = ControlPlane::start()?;
    plane.apply(&std::fs::read_to_string(
        shared.join("crds/numatopology-v1.16.yaml"),
    )?)?;
    plane.install_chart(
        &json!({"exportOnly": {"enabled": true}, "nodeSelector": {"none": "none"}}),
    )?;
    plane.add_node("bench", &[])?;
    let kubeconfig = plane.service_account_kubeconfig(NAMESPACE, ACCOUNT)?;
    let mut exporter = LocalExporter::new(binary, &kubeconfig, "bench", CPUS)?;
    exporter.start()?;

    report(
        "exporter, from a new checkpoint to a watcher",
        changes(&plane, &exporter).await?,
    );
    let user = format!("system:serviceaccount:{NAMESPACE}:{ACCOUNT}");
    let before = plane.count_writes(&user, "numatopologies")?;
    tokio::time::sleep(IDLE).await;
    let writes = plane.count_writes(&user, "numatopologies")? - before;
    report(&format!("exporter's writes in {IDLE:?} idle"), writes);
    report(
        "exporter resident, after those changes",
        resident(&exporter)?,
    );
    Ok(())
}

async fn changes(plane: &ControlPlane, exporter: &LocalExporter) -> Result<Samples> {
    let client = connect(Some(plane.kubeconfig()), None).await?;
    let kind = GroupVersionKind::gvk("nodeinfo.volcano.sh", "v1alpha1", "Numatopology");
    let api = Api::<DynamicObject>::all_with(client, &ApiResource::from_gvk(&kind));
    let mut versions = pin!(watcher(api, watcher::Config::default()).applied_objects());
    versions.try_next().await?;

    let mut samples = Samples::default();
    for change in 0..CHANGES {
        tokio::time::sleep(BETWEEN_CHANGES).await;
        let uid = format!("pod-{change}");
        let began = Instant::now();
        exporter.pin(&[(&uid, 1 + change % (CPUS - 1))])?;
        loop {
            let next = tokio::time::timeout(Duration::from_secs(60), versions.try_next()).await??;
            if next.context("the watch ended")?.data["spec"]["podAllocations"][0]["uid"] == uid {
                break;
            }
        }
        samples.0.push(began.elapsed());
    }
    Ok(samples)
}
