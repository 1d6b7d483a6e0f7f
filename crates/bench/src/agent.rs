//! The agent, on a simulated `dgx-h100`, against a real API server and scheduler.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::resource::v1::ResourceSlice;
use kube::runtime::wait::await_condition;
use kube::{Api, ResourceExt};
use numaloom_daemon::cluster::connect;
use numaloom_kubelet::{ClaimRef, KubeletClient};
use numaloom_testbed::{ControlPlane, Daemon, NAMESPACE, SimulatedAgent, wait_for};
use serde_json::json;

use crate::{Samples, mib, report};

const NODE: &str = "bench";
const SLICE: &str = "bench-numaloom.dev-0";
const CLAIMS: usize = 50;
const ROUNDS: usize = 10;
/// Long enough for two of the agent's rescans.
const IDLE: Duration = Duration::from_secs(25);

pub(crate) async fn measure(binary: &Path) -> Result<()> {
    let plane = ControlPlane::start()?;
    plane.install_chart(&json!({"nodeSelector": {"numaloom.dev/enabled": "true"}}))?;
    plane.add_node(NODE, &[])?;
    let mut agent = SimulatedAgent::new(
        binary,
        &plane.service_account_kubeconfig(NAMESPACE, "numaloom-agent")?,
        NODE,
    )?;
    agent.flag("--machine", "dgx-h100").start()?;

    tokio::time::sleep(IDLE).await;
    report("agent resident, idle", resident(&agent)?);

    let claims = schedule_claims(&plane)?;
    prepare(&agent, &claims).await?;
    report("agent resident, after those prepares", resident(&agent)?);
    restore_slices(&plane).await
}

pub(crate) fn resident<Role>(daemon: &Daemon<Role>) -> Result<String> {
    let status = std::fs::read_to_string(format!(
        "/proc/{}/status",
        daemon.pid().context("it does not run")?
    ))?;
    let field = |name: &str| {
        let kib = status.lines().find_map(|line| {
            line.strip_prefix(name)?
                .trim()
                .strip_suffix(" kB")?
                .parse::<u64>()
                .ok()
        });
        kib.map(|kib| mib(kib << 10))
            .with_context(|| format!("the process has no {name}"))
    };
    Ok(format!(
        "{}, of which {} is anonymous",
        field("VmRSS:")?,
        field("RssAnon:")?
    ))
}

/// Pods with a claim for 4 CPUs and 8 GiB each, bound to the node.
fn schedule_claims(plane: &ControlPlane) -> Result<Vec<ClaimRef>> {
    let request = json!({"deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": "4", "memory": "8Gi"}}});
    let template = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": "bench"},
        "spec": {"spec": {"devices": {"requests": [{"name": "host", "exactly": request}]}}},
    });
    let pod = |index| {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("pod-{index}")}, "spec": {
            "resourceClaims": [{"name": "claim", "resourceClaimTemplateName": "bench"}],
            "containers": [{"name": "main", "image": "none", "resources": {"claims": [{"name": "claim"}]}}],
        }})
    };
    let items: Vec<_> = [template].into_iter().chain((0..CLAIMS).map(pod)).collect();
    plane.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?;
    wait_for("the pods to be bound", Duration::from_secs(120), || {
        let bound = plane
            .kubectl(&[
                "get",
                "pods",
                "-o=name",
                &format!("--field-selector=spec.nodeName={NODE}"),
            ])?
            .lines()
            .count();
        ensure!(bound == CLAIMS, "{bound} are");
        Ok(())
    })?;
    let names = plane.kubectl(&[
        "get",
        "resourceclaims",
        r#"-o=jsonpath={range .items[*]}{.metadata.name} {.metadata.uid}{"\n"}{end}"#,
    ])?;
    Ok(names
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, uid)| ClaimRef::new("default", name, uid))
        .collect())
}

async fn prepare(agent: &SimulatedAgent, claims: &[ClaimRef]) -> Result<()> {
    let kubelet = KubeletClient::register(&agent.path("kubelet"), "numaloom.dev").await?;
    let [mut prepares, mut unprepares, mut bursts] = std::array::from_fn(|_| Samples::default());
    for _ in 0..ROUNDS {
        for claim in claims.chunks(1) {
            timed(&mut prepares, kubelet.prepare(claim)).await?;
        }
        for claim in claims.chunks(1) {
            timed(&mut unprepares, kubelet.unprepare(claim)).await?;
        }
        timed(&mut bursts, kubelet.prepare(claims)).await?;
        timed(&mut Samples::default(), kubelet.unprepare(claims)).await?;
    }
    report("prepare, one at a time", prepares);
    report("unprepare, one at a time", unprepares);
    report(&format!("{CLAIMS} prepares at once"), bursts);
    Ok(())
}

/// Times one call, in which every claim must succeed.
async fn timed<T, E: Into<anyhow::Error>>(
    samples: &mut Samples,
    call: impl Future<Output = Result<Vec<Result<T, String>>, E>>,
) -> Result<()> {
    let began = Instant::now();
    let answers = call.await.map_err(Into::into)?;
    samples.0.push(began.elapsed());
    answers
        .into_iter()
        .try_for_each(|answer| answer.map(drop).map_err(|error| anyhow!(error)))
}

async fn restore_slices(plane: &ControlPlane) -> Result<()> {
    let slices = Api::<ResourceSlice>::all(connect(Some(plane.kubeconfig()), None).await?);
    let mut samples = Samples::default();
    for _ in 0..20 {
        let old = slices.get(SLICE).await?.uid();
        let began = Instant::now();
        slices.delete(SLICE, &Default::default()).await?;
        let is_new = |slice: Option<&ResourceSlice>| slice.is_some_and(|slice| slice.uid() != old);
        tokio::time::timeout(
            Duration::from_secs(60),
            await_condition(slices.clone(), SLICE, is_new),
        )
        .await??;
        samples.0.push(began.elapsed());
    }
    report("a deleted slice is back", samples);
    Ok(())
}
