//! What a generated claim costs the scheduler to refuse, and how fast the controller makes templates.

use std::collections::BTreeSet;
use std::path::Path;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::PostParams;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use numaloom_client::crds::{GpuRequirements, condition};
use numaloom_client::{GpuApi, GpuClient};
use numaloom_testbed::{ControlPlane, LocalController, NAMESPACE, SimulatedAgent, wait_for};
use serde_json::{Value, from_value, json};
use tokio::time::timeout;

use crate::agent::resident;
use crate::{Samples, report};

const NODE: &str = "bench";
const REFUSALS: usize = 20;
const REQUIREMENTS: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) async fn measure(binary: &Path) -> Result<()> {
    let plane = ControlPlane::start()?;
    plane.install_chart(&json!({"nodeSelector": {"numaloom.dev/enabled": "true"}}))?;
    plane.add_node(NODE, &[])?;
    let kubeconfig = plane.service_account_kubeconfig(NAMESPACE, "numaloom-agent")?;
    let mut agent = SimulatedAgent::new(binary, &kubeconfig, NODE)?;
    agent.flag("--machine", "dgx-h100").start()?;
    let mut controller = LocalController::new(binary, &plane)?;
    controller.switch("--no-webhook").start()?;

    let last_cpus = json!({
        "deviceClassName": "numa.numaloom.dev",
        "selectors": [{"cel": {"expression": "device.attributes['resource.kubernetes.io'].numaNode == 1"}}],
        "capacity": {"requests": {"cpu": "70"}},
    });
    let last_gpu = json!({
        "deviceClassName": "gpu.numaloom.dev",
        "selectors": [{"cel": {"expression": "device.attributes['numaloom.dev'].after == 0"}}],
    });
    plane.apply(&eight_gpus("eight").to_string())?;
    plane.kubectl(&["wait", "gpurequirements/eight", "--for=condition=Ready"])?;
    report(
        "scheduler refuses 8 GPUs, 7 free",
        refusals(&plane, "gpu", last_gpu)?,
    );
    report(
        "scheduler refuses 8 GPUs, CPUs for 7",
        refusals(&plane, "cpus", last_cpus)?,
    );

    controller.terminate()?;
    reconcile(&plane, &mut controller).await
}

fn eight_gpus(name: &str) -> Value {
    let spec = json!({"count": 8, "memory": "80G", "cpusPerGPU": 12, "hostMemoryPerGPU": "100Gi"});
    json!({"apiVersion": "gpu.numaloom.dev/v1alpha1", "kind": "GPURequirements", "metadata": {"name": name}, "spec": spec})
}

/// The time in the scheduler's filter, for the one node, while a pod holds `taken`. It is the last GPU or the last
/// NUMA node that is short, so that the search gets as far as it can.
fn refusals(plane: &ControlPlane, tenant: &str, taken: Value) -> Result<Samples> {
    let run = |name: &str, template: &str, outcome: &str| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
            "resourceClaims": [{"name": "claim", "resourceClaimTemplateName": template}],
            "containers": [{"name": "main", "image": "none"}],
        }});
        plane.apply(&pod.to_string())?;
        wait_for(outcome, PATIENCE, || {
            let conditions = plane.get_json(&["pod", name])?["status"]["conditions"].to_string();
            ensure!(conditions.contains(outcome), "{conditions}");
            Ok(())
        })
    };
    let clear = |pod: &str| plane.kubectl(&["delete", "pod", pod, "--force"]);
    let template = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": tenant},
        "spec": {"spec": {"devices": {"requests": [{"name": "taken", "exactly": taken}]}}},
    });
    plane.apply(&template.to_string())?;
    run(tenant, tenant, r#""status":"True""#)?;

    let mut samples = Samples::default();
    for _ in 0..REFUSALS {
        let (seconds, runs) = filtering(plane)?;
        run("refused", "eight", "cannot allocate all claims")?;
        clear("refused")?;
        // The scheduler records them a little later.
        samples
            .0
            .push(wait_for("the scheduler's metrics", PATIENCE, || {
                let now = filtering(plane)?;
                ensure!(now.1 > runs, "no new run of the filter");
                Ok(Duration::from_secs_f64((now.0 - seconds) / (now.1 - runs)))
            })?);
    }
    clear(tenant)?;
    plane.kubectl(&["delete", "resourceclaims", "--all", "--timeout=120s"])?;
    Ok(samples)
}

/// The seconds that the scheduler has spent in filtering nodes, and how many times it has.
fn filtering(plane: &ControlPlane) -> Result<(f64, f64)> {
    let metrics = plane.scheduler_metrics()?;
    let total = |part: &str| {
        let name = format!(
            "scheduler_framework_extension_point_duration_seconds_{part}{{extension_point=\"Filter\""
        );
        let values = metrics.lines().filter(|line| line.starts_with(&name));
        values
            .map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?))
            .sum::<Result<f64>>()
    };
    Ok((total("sum")?, total("count")?))
}

/// From the controller's start, with all of them waiting, until the last is Ready.
async fn reconcile(plane: &ControlPlane, controller: &mut LocalController) -> Result<()> {
    let kubeconfig = Kubeconfig::read_from(plane.kubeconfig())?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    let client = GpuClient::from_config(config)?;
    let api = client.gpu_requirements("default");
    let create = async |index: usize| {
        let mut object = eight_gpus(&format!("job-{index}"));
        // Of every size, and no two alike.
        object["spec"]["count"] = (index % 8 + 1).into();
        object["spec"]["hostMemoryPerGPU"] = format!("{}Mi", index + 1).into();
        anyhow::Ok(
            api.create(&from_value(object)?, &PostParams::default())
                .await?
                .name_any(),
        )
    };
    let mut waiting: BTreeSet<_> = stream::iter(0..REQUIREMENTS)
        .map(create)
        .buffer_unordered(16)
        .try_collect()
        .await?;

    // The API server closes a watch that falls behind, and this one resumes.
    let all = Api::<GpuRequirements>::all(client.into_client());
    let mut changes = pin!(watcher(all, watcher::Config::default()).applied_objects());
    let is_ready = |object: &GpuRequirements| {
        let mut conditions = object.status.iter().flat_map(|status| &status.conditions);
        conditions.any(|it| it.type_ == condition::READY && it.status == "True")
    };
    let began = Instant::now();
    controller.spawn()?;
    while !waiting.is_empty() {
        let object = timeout(PATIENCE, changes.try_next()).await;
        let object = object.with_context(|| format!("{} are not Ready", waiting.len()))??;
        if let Some(object) = object.filter(is_ready) {
            waiting.remove(&object.name_any());
        }
    }
    report(
        &format!("{REQUIREMENTS} requirements reconciled"),
        format!("{:.1} s", began.elapsed().as_secs_f64()),
    );
    report("controller resident, after those", resident(controller)?);
    Ok(())
}
