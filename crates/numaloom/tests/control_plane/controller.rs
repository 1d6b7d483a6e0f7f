//! The controller's replicas, its mode and its evictions. Each test has a cluster of its own.

use anyhow::Context;
use numaloom_testbed::LocalController;

use super::host::Host;
use super::webhook::{Tenant, binary, cpus, template};
use super::*;

pub(crate) const USER: &str = "system:serviceaccount:numaloom-system:numaloom-controller";

fn wait_for_record(plane: &ControlPlane, mode: &str, reason: &str) -> Result<()> {
    wait_for(&format!("the mode {mode}"), PATIENCE, || {
        let data = &plane.get_json(&["-n", NAMESPACE, "configmap", "numaloom-accounting"])?["data"];
        ensure!(
            data["mode"] == mode && data["reason"].to_string().contains(reason),
            "{data}"
        );
        Ok(())
    })
}

#[test]
fn the_leader_records_the_mode_and_hands_over_when_it_stops() -> Result<()> {
    let cluster = Cluster::on(ControlPlane::start()?)?;
    let plane = &cluster.plane;
    let mut first = LocalController::new(binary(), plane)?;
    first.switch("--no-webhook").start()?;
    wait_for_record(plane, "emulated", "no node has published")?;
    let _tenant = Tenant::on(plane, "old-kubelet")?;
    let mut agent = cluster.agent("old-kubelet")?;
    agent.flag("--machine", "two-socket").start()?;
    wait_for_record(plane, "emulated", "not every kubelet")?;

    let mut second = LocalController::new(binary(), plane)?;
    second.switch("--no-webhook").start()?;
    let metrics = second.get("/metrics")?;
    for line in [
        "numaloom_leader 0",
        "numaloom_accounting_mode{mode=\"emulated\"} 1",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    assert!(first.terminate()?.success());
    assert!(first.log().contains("gave up the lead"), "{}", first.log());
    second.wait_for_page("/metrics", "numaloom_leader 1")?;

    plane.kubectl(&[
        "-n",
        NAMESPACE,
        "delete",
        "configmap",
        "numaloom-accounting",
        "--wait=false",
    ])?;
    wait_for_record(plane, "emulated", "not every kubelet")?;
    assert_eq!(
        plane.count_writes(USER, "configmaps")?,
        3,
        "one for each change"
    );

    // A leader that is killed releases nothing, so its term must run out.
    let settings = first.path("settings.yaml");
    std::fs::write(&settings, "accounting: {mode: native}")?;
    first.flag("--config", settings).start()?;
    drop(second);
    wait_for_record(plane, "native", "accounting.mode")
}

#[test]
fn an_undercharged_pod_comes_back_charged_unless_it_runs_or_has_no_owner() -> Result<()> {
    let cluster = Cluster::on(ControlPlane::start()?)?;
    let tenant = Tenant::on(&cluster.plane, "early")?;
    let mut host = Host::new(&cluster, "early")?;
    host.agent.start()?;
    tenant.create(&template("one", "1"))?;

    // No controller runs yet, and the webhook fails open.
    let pods_of = |set: &str| -> Result<Vec<Value>> {
        let pods = tenant.get("pods", &format!("--selector=set={set}"))?;
        Ok(pods["items"].as_array().cloned().unwrap_or_default())
    };
    let name_of = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
    let start_set = |set: &str| {
        let spec = &tenant.pod("", "100m", Some("one"))["spec"];
        tenant.create(&json!({
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": set},
            "spec": {"selector": {"matchLabels": {"set": set}}, "template": {"metadata": {"labels": {"set": set}}, "spec": spec}},
        }))?;
        let name = wait_for("its pod", PATIENCE, || {
            pods_of(set)?.first().map(name_of).context("there is none")
        })?;
        assert_eq!(cpus(&tenant.wait_until_bound(&name)?), "100m");
        Ok::<_, anyhow::Error>(name)
    };
    let (held_up, running) = (start_set("held-up")?, start_set("running")?);
    let started = r#"{"status": {"phase": "Running"}}"#;
    tenant.kubectl(&[
        "patch",
        "pod",
        &running,
        "--subresource=status",
        "-p",
        started,
    ])?;
    tenant.create(&tenant.pod("bare", "100m", Some("one")))?;

    let mut observer = LocalController::new(binary(), tenant.plane)?;
    observer.switch("--no-webhook").start()?;
    for pod in [&held_up, &running, "bare"] {
        tenant.wait_for_real_status(pod)?;
    }
    observer.terminate()?;
    assert_eq!(
        tenant.plane.count_writes(USER, "pods")?,
        3,
        "annotations, and no eviction"
    );

    let controller = LocalController::serving(binary(), tenant.plane)?;
    tenant.plane.wait_for_event(
        &held_up,
        "requests less than its claims take (cpu 100m of 1)",
    )?;
    let replacement = wait_for("a charged replacement", PATIENCE, || {
        let pods = pods_of("held-up")?;
        pods.iter()
            .find(|pod| cpus(pod) == "1100m")
            .map(name_of)
            .with_context(|| format!("{pods:?}"))
    })?;
    tenant.wait_for_real_status(&replacement)?;
    for spared in [&running, "bare", &replacement] {
        let pod = tenant.get("pod", spared)?;
        assert_eq!(
            pod["metadata"]["deletionTimestamp"],
            Value::Null,
            "{spared}"
        );
    }
    // The three older pods had their annotations already.
    controller
        .wait_for_page("/metrics", "numaloom_claim_status_writes_total 1\n")
        .map(drop)
}

#[test]
fn it_leads_but_is_not_ready_while_its_webhook_is_not_registered() -> Result<()> {
    let cluster = Cluster::on(ControlPlane::start()?)?;
    let plane = &cluster.plane;
    plane.kubectl(&["delete", "mutatingwebhookconfiguration", "numaloom"])?;
    let mut controller = LocalController::new(binary(), plane)?;
    controller.spawn()?;
    let page = controller.wait_for_page("/readyz", "install the chart, or add --no-webhook")?;
    assert!(page.contains("503"), "{page}");
    wait_for_record(plane, "emulated", "")?;
    plane.install_chart(&json!({}))?;
    controller.wait_until_ready()
}
