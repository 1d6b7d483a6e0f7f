//! `numaloom account`, on pods that the real scheduler has placed.

use std::process::Command;

use super::*;

/// The exit status, the report and the warnings.
fn account(kubeconfig: &Path, args: &[&str]) -> Result<(Option<i32>, Value, String)> {
    let output = Command::new(env!("CARGO_BIN_EXE_numaloom"))
        .args(["account", "-o", "json", "--kubeconfig"])
        .arg(kubeconfig)
        .args(args)
        .output()?;
    let mut report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let report = report.get_mut(0).map(Value::take).unwrap_or_default();
    Ok((
        output.status.code(),
        report,
        String::from_utf8(output.stderr)?,
    ))
}

/// Makes a namespace with a pod `web`, which asks for 1 CPU and 1Gi, and whose template asks for 3 and 9Gi.
fn submit(namespace: &str) -> Result<()> {
    CLUSTER.plane.create_namespace(namespace)?;
    CLUSTER.plane.apply(&format!(
        "
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {{name: host, namespace: {namespace}}}
spec:
  spec:
    devices:
      requests:
      - name: cores
        exactly: {{deviceClassName: numa.numaloom.dev, capacity: {{requests: {{cpu: 3, memory: 9Gi}}}}}}
---
apiVersion: v1
kind: Pod
metadata: {{name: web, namespace: {namespace}}}
spec:
  nodeSelector: {{kubernetes.io/hostname: {namespace}}}
  resourceClaims: [{{name: host, resourceClaimTemplateName: host}}]
  containers:
  - {{name: main, image: none, resources: {{requests: {{cpu: 1, memory: 1Gi}}, claims: [{{name: host}}]}}}}
"
    ))
}

#[test]
fn a_pod_is_estimated_while_it_waits_and_counted_once_it_is_placed() -> Result<()> {
    let plane = &CLUSTER.plane;
    submit("counted")?;
    let report = || {
        let (status, report, warnings) =
            account(plane.kubeconfig(), &["-n", "counted", "pod/web"])?;
        assert_eq!((status, warnings.as_str()), (Some(0), ""));
        anyhow::Ok(report)
    };
    let waiting = report()?;
    assert_eq!(waiting["claims"][0]["source"], "estimate");
    assert_eq!(waiting["requests"], json!({"cpu": "4", "memory": "10Gi"}));
    assert_eq!(waiting["oomScores"], Value::Null);

    plane.add_node("counted", &[("cpu", "64"), ("memory", "100Gi")])?;
    let mut agent = CLUSTER.agent("counted")?;
    std::fs::write(agent.path("settings.yaml"), "wholeCoresOnly: true")?;
    agent.flag("--config", agent.path("settings.yaml"));
    agent.flag("--machine", "two-socket").start()?;
    let placed = wait_for("the pod to be bound", PATIENCE, || {
        let report = report()?;
        ensure!(report["node"] == "counted", "{report}");
        Ok(report)
    })?;
    assert_eq!(placed["claims"][0]["source"], "allocation");
    assert_eq!(placed["requests"]["cpu"], "5");
    assert_eq!(placed["requests"]["memory"], "10Gi");
    assert_eq!(placed["oomScores"], json!({"main": 900}));
    assert_eq!(placed["pinnedContainers"], json!(["main"]));

    // A dump of the cluster says the same.
    let dump = agent.path("dump.yaml");
    let kinds = "pods,resourceclaims,resourceslices,nodes";
    std::fs::write(
        &dump,
        plane.kubectl(&["get", kinds, "-n", "counted", "-o", "yaml"])?,
    )?;
    let (_, dumped, _) = account(plane.kubeconfig(), &["-f", &dump.to_string_lossy()])?;
    assert_eq!(dumped, placed);
    Ok(())
}

#[test]
fn a_user_who_may_read_only_pods_is_told_what_is_missing() -> Result<()> {
    let plane = &CLUSTER.plane;
    submit("limited")?;
    for command in [
        "create serviceaccount reader",
        "create role reader --verb=get --resource=pods",
        "create rolebinding reader --role=reader --serviceaccount=limited:reader",
    ] {
        plane.kubectl(&Vec::from_iter(command.split(' ').chain(["-n", "limited"])))?;
    }
    let kubeconfig = plane.service_account_kubeconfig("limited", "reader")?;
    let (report, warnings) = wait_for("the role to take effect", PATIENCE, || {
        let (status, report, warnings) = account(&kubeconfig, &["-n", "limited", "web"])?;
        ensure!(status == Some(0), "{warnings}");
        Ok((report, warnings))
    })?;
    assert_eq!(report["claims"][0]["complete"], false);
    assert!(
        warnings.contains("is forbidden") && warnings.contains("not counted"),
        "{warnings}"
    );
    Ok(())
}

#[test]
fn an_absent_pod_or_context_is_bad_input() -> Result<()> {
    for (args, message) in [
        (
            &["absent"][..],
            "cannot get the Pod default/absent: pods \"absent\" not found",
        ),
        (&["web", "--context", "elsewhere"], "elsewhere"),
    ] {
        let (status, _, error) = account(CLUSTER.plane.kubeconfig(), args)?;
        assert_eq!(status, Some(2));
        assert!(error.contains(message), "{error}");
    }
    Ok(())
}
