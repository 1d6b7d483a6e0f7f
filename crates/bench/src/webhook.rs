//! The controller's webhook, called over TLS as an API server would, in a cluster of some size.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Api, Client, Config};
use numaloom_testbed::{ControlPlane, LocalController, NAMESPACE, SimulatedAgent};
use serde_json::{Value, from_value, json};
use tokio::task::JoinSet;

use crate::agent::resident;
use crate::{Samples, report};

const NODES: usize = 500;
const CLAIMS: usize = 5000;
const PODS_PER_SECOND: u32 = 200;
const SECONDS: u32 = 15;

pub(crate) async fn measure(binary: &Path) -> Result<()> {
    let plane = ControlPlane::start()?;
    plane.install_chart(&json!({}))?;
    fill(&plane, binary).await?;
    let controller = LocalController::serving(binary, &plane)?;
    let webhook = connect(&plane, &controller).await?;

    let review = serde_json::to_vec(&review())?;
    let mut samples = Samples::default();
    for _ in 0..PODS_PER_SECOND {
        samples
            .0
            .push(call(webhook.clone(), review.clone(), Instant::now()).await?);
    }
    report("webhook, one pod at a time", samples);
    report(
        &format!("controller resident, {NODES} nodes, {CLAIMS} claims"),
        resident(&controller)?,
    );

    let mut ticks = tokio::time::interval(Duration::from_secs(1) / PODS_PER_SECOND);
    // Each call is a task, so a slow answer does not slow the rate.
    let mut calls = JoinSet::new();
    for _ in 0..PODS_PER_SECOND * SECONDS {
        ticks.tick().await;
        calls.spawn(call(webhook.clone(), review.clone(), Instant::now()));
    }
    let times: Result<_> = calls.join_all().await.into_iter().collect();
    report(
        &format!("webhook, at {PODS_PER_SECOND} pods a second"),
        Samples(times?),
    );
    report(
        "controller resident, after those pods",
        resident(&controller)?,
    );
    Ok(())
}

/// Times one review, which must charge its pod.
async fn call(webhook: Client, review: Vec<u8>, began: Instant) -> Result<Duration> {
    let request = Request::new("/pods").create(&PostParams::default(), review)?;
    let answer = webhook.request_text(request).await?;
    let took = began.elapsed();
    let response = &serde_json::from_str::<Value>(&answer)?["response"];
    ensure!(
        response["patch"].is_string() && response["warnings"] == json!([]),
        "a pod was not charged: {response}"
    );
    Ok(took)
}

/// The slices of `dgx-h100` nodes, and claims for a GPU with its CPUs and memory.
async fn fill(plane: &ControlPlane, binary: &Path) -> Result<()> {
    let mut agent = SimulatedAgent::new(binary, plane.kubeconfig(), "node-0")?;
    agent.flag("--machine", "dgx-h100").start()?;
    let mut slice: ResourceSlice =
        from_value(plane.slices("node-0")?.pop().context("there is no slice")?)?;
    let (client, params) = (
        client(Kubeconfig::read_from(plane.kubeconfig())?).await?,
        PostParams::default(),
    );
    for node in (1..NODES).map(|index| format!("node-{index}")) {
        slice.metadata = from_value(json!({"name": node}))?;
        (slice.spec.node_name, slice.spec.pool.name) = (Some(node.clone()), node);
        Api::all(client.clone()).create(&params, &slice).await?;
    }

    let host = json!({"deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": "12", "memory": "100Gi"}}});
    let spec = json!({"devices": {
        "requests": [{"name": "host", "exactly": host}, {"name": "gpu", "exactly": {"deviceClassName": "gpu.numaloom.dev"}}],
        "constraints": [{"matchAttribute": "resource.kubernetes.io/numaNode"}],
    }});
    let template: ResourceClaimTemplate =
        from_value(json!({"metadata": {"name": "trainer"}, "spec": {"spec": spec}}))?;
    Api::default_namespaced(client.clone())
        .create(&params, &template)
        .await?;
    for index in 0..CLAIMS {
        let claim: ResourceClaim =
            from_value(json!({"metadata": {"name": format!("claim-{index}")}, "spec": spec}))?;
        Api::default_namespaced(client.clone())
            .create(&params, &claim)
            .await?;
    }
    Ok(())
}

/// A client that checks the webhook's certificate, and keeps its connections.
async fn connect(plane: &ControlPlane, controller: &LocalController) -> Result<Client> {
    let secret = plane.get_json(&["-n", NAMESPACE, "secret", "numaloom-webhook"])?;
    let server = format!("https://{}", controller.webhook_address());
    client(from_value(json!({
        "clusters": [{"name": "webhook", "cluster": {"server": server, "certificate-authority-data": secret["data"]["ca.crt"]}}],
        "contexts": [{"name": "webhook", "context": {"cluster": "webhook"}}],
        "current-context": "webhook",
    }))?)
    .await
}

async fn client(kubeconfig: Kubeconfig) -> Result<Client> {
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    Ok(Client::try_from(config)?)
}

/// Of a pod with an init container and two others, each with 20 variables.
fn review() -> Value {
    let container = |name: &str, claims: Value| {
        let variable = |index| json!({"name": format!("SETTING_{index}"), "value": "a value of the usual length"});
        let amounts = json!({"cpu": "500m", "memory": "1Gi"});
        json!({
            "name": name,
            "image": "registry.example/team/trainer:1.2.3",
            "env": Vec::from_iter((0..20).map(variable)),
            "resources": {"requests": amounts, "limits": amounts, "claims": claims},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        })
    };
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "trainer-", "namespace": "default", "labels": {"app": "trainer"}},
        "spec": {
            "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "trainer"}],
            "initContainers": [container("fetch", json!([]))],
            "containers": [container("main", json!([{"name": "gpus"}])), container("logs", json!([]))],
            "volumes": [{"name": "data", "emptyDir": {}}],
        },
    });
    let request = json!({"uid": "1", "operation": "CREATE", "namespace": "default", "object": pod});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
