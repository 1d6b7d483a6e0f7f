//! `plan --cluster`, `explain` and `top`, beside the real scheduler.

use std::process::Command;

use super::*;

/// The exit status, the report and the warnings.
fn numaloom(kubeconfig: &Path, words: &str) -> Result<(i32, Value, String)> {
    let output = Command::new(env!("CARGO_BIN_EXE_numaloom"))
        .args(words.split(' '))
        .args(["-o", "json", "--kubeconfig"])
        .arg(kubeconfig)
        .output()?;
    let report = serde_json::from_slice(&output.stdout).unwrap_or_default();
    Ok((
        output.status.code().unwrap(),
        report,
        String::from_utf8(output.stderr)?,
    ))
}

/// A namespace, and a `dgx-h100` of the same name.
fn place(name: &str) -> Result<SimulatedAgent> {
    CLUSTER.plane.create_namespace(name)?;
    CLUSTER
        .plane
        .add_node(name, &[("cpu", "224"), ("memory", "2Ti")])?;
    let mut agent = CLUSTER.agent(name)?;
    agent.flag("--machine", "dgx-h100").start()?;
    Ok(agent)
}

/// A pod for the node `place`, with `gpus` GPUs and 8 CPUs from one NUMA node.
fn job(place: &str, name: &str, gpus: u64) -> String {
    format!(
        "
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {{name: {name}, namespace: {place}}}
spec:
  spec:
    devices:
      requests:
      - {{name: gpus, exactly: {{deviceClassName: gpu.numaloom.dev, count: {gpus}}}}}
      - {{name: host, exactly: {{deviceClassName: numa.numaloom.dev, capacity: {{requests: {{cpu: 8}}}}}}}}
      constraints: [{{matchAttribute: resource.kubernetes.io/numaNode}}]
---
apiVersion: v1
kind: Pod
metadata: {{name: {name}, namespace: {place}}}
spec:
  nodeSelector: {{kubernetes.io/hostname: {place}}}
  resourceClaims: [{{name: work, resourceClaimTemplateName: {name}}}]
  containers: [{{name: main, image: none, resources: {{requests: {{cpu: 8}}}}}}]
"
    )
}

fn wait_for_status(place: &str, pod: &str, scheduled: &str) -> Result<()> {
    wait_for(&format!("the scheduler's word on {pod}"), PATIENCE, || {
        let status = &CLUSTER.plane.get_json(&["pod", pod, "-n", place])?["status"];
        let has_claim = status["resourceClaimStatuses"].is_array();
        ensure!(
            has_claim && status["conditions"][0]["status"] == scheduled,
            "{status}"
        );
        Ok(())
    })
}

fn devices(claims: &Value) -> Vec<&Value> {
    let results = claims
        .as_object()
        .unwrap()
        .values()
        .flat_map(|it| it["devices"]["results"].as_array().unwrap());
    results.map(|it| &it["device"]).collect()
}

#[test]
fn the_scheduler_does_what_was_planned_and_takes_what_was_suggested() -> Result<()> {
    let (plane, agent) = (&CLUSTER.plane, place("planned")?);
    plane.kubectl(&["create", "serviceaccount", "viewer", "-n", "planned"])?;
    plane.kubectl(&[
        "create",
        "clusterrole",
        "planner",
        "--verb=get,list",
        "--resource=*.*",
    ])?;
    plane.kubectl(&[
        "create",
        "clusterrolebinding",
        "planner",
        "--clusterrole=planner",
        "--serviceaccount=planned:viewer",
    ])?;
    let kubeconfig = plane.service_account_kubeconfig("planned", "viewer")?;
    // Without a warning, and with no right to write.
    let run = |words: &str| {
        wait_for(words, PATIENCE, || {
            let (status, report, warnings) = numaloom(&kubeconfig, &format!("{words} -n planned"))?;
            ensure!(warnings.is_empty(), "{warnings}");
            Ok((status, report))
        })
    };

    let file = agent.path("job.yaml");
    for (name, gpus) in [("first", 2), ("second", 3)] {
        std::fs::write(&file, job("planned", name, gpus))?;
        let (status, plan) = run(&format!("plan --cluster -f {}", file.display()))?;
        assert_eq!(
            (status, &plan["pods"][0]["node"]),
            (0, &json!("planned")),
            "{plan}"
        );
        plane.apply(&job("planned", name, gpus))?;
        wait_for_status("planned", name, "True")?;
        let (status, got) = run(&format!("explain {name}"))?;
        assert_eq!(
            (status, &got["pods"][0]["state"]),
            (0, &json!("placed")),
            "{got}"
        );
        assert_eq!(
            devices(&got["pods"][0]["claims"]),
            devices(&plan["pods"][0]["claims"])
        );
    }

    let again = format!("plan --cluster -n planned -f {}", file.display());
    let (_, _, warnings) = numaloom(&kubeconfig, &again)?;
    assert!(
        warnings.contains("Pod \"second\": it runs in the cluster already"),
        "{warnings}"
    );

    let (_, top) = run("top planned")?;
    let free = |numa: usize| &top["nodes"][0]["numaNodes"][numa]["gpus"]["free"];
    assert_eq!(
        (free(0), free(1), &top["total"]["cpus"]["used"]),
        (&json!(2), &json!(1), &json!(16))
    );
    assert_eq!(top["pods"][1]["numaNodes"][0]["numaNode"], 1);

    plane.apply(&job("planned", "third", 3))?;
    wait_for_status("planned", "third", "False")?;
    let (status, why) = run("explain third")?;
    let why = &why["pods"][0];
    let cause = &why["causes"][0];
    assert_eq!(
        (status, &cause["cause"]["lack"]["kind"]),
        (1, &json!("scattered")),
        "{why}"
    );
    assert_eq!(cause["holders"][0]["pods"], json!(["planned/second"]));
    assert!(
        why["suggestions"]
            .to_string()
            .contains("count: 2 instead of 3"),
        "{why}"
    );
    assert_eq!(run("explain")?.1["pods"][0]["causes"][0], *cause);

    // A dump says the same. Other tests publish slices that have no Node, which would earn a warning.
    let kinds = "nodes,deviceclasses,resourceclaims,resourceclaimtemplates,pods";
    let dump = [
        plane.kubectl(&["get", kinds, "-A", "-o=yaml"])?,
        plane.kubectl(&[
            "get",
            "resourceslices",
            "--field-selector=spec.nodeName=planned",
            "-o=yaml",
        ])?,
    ];
    std::fs::write(&file, dump.join("\n---\n"))?;
    assert_eq!(
        run(&format!("explain third -f {}", file.display()))?.1["pods"][0]["causes"][0],
        *cause
    );

    plane.apply(&job("planned", "fourth", 2))?;
    wait_for_status("planned", "fourth", "True")?;
    let (_, accounts) = run("account -A")?;
    assert!(
        accounts
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["pod"] == "fourth")
    );
    Ok(())
}

#[test]
fn a_user_of_one_namespace_is_told_what_cannot_be_seen() -> Result<()> {
    let (plane, _agent) = (&CLUSTER.plane, place("tenant")?);
    plane.apply(&job("tenant", "large", 5))?;
    for command in [
        "create serviceaccount user",
        "create role user --verb=get,list --resource=*.*",
        "create rolebinding user --role=user --serviceaccount=tenant:user",
    ] {
        plane.kubectl(&Vec::from_iter(command.split(' ').chain(["-n", "tenant"])))?;
    }
    let kubeconfig = plane.service_account_kubeconfig("tenant", "user")?;
    let explain_until = |status, said: &str| {
        wait_for(said, PATIENCE, || {
            let (found, _, warnings) = numaloom(&kubeconfig, "explain large -n tenant")?;
            ensure!(
                found == status && warnings.contains(said),
                "{found}: {warnings}"
            );
            Ok(())
        })
    };
    explain_until(2, "cannot list nodes: nodes is forbidden")?;
    plane.kubectl(&[
        "create",
        "clusterrole",
        "tenant",
        "--verb=list",
        "--resource=nodes,resourceslices,deviceclasses",
    ])?;
    plane.kubectl(&[
        "create",
        "clusterrolebinding",
        "tenant",
        "--clusterrole=tenant",
        "--serviceaccount=tenant:user",
    ])?;
    explain_until(1, "you may list resourceclaims only in tenant")
}

#[test]
fn a_list_of_several_pages_is_read_whole() -> Result<()> {
    let plane = &CLUSTER.plane;
    plane.create_namespace("paged")?;
    plane.add_node("paged", &[])?;
    let spec = json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.numaloom.dev"}}]}});
    let claim = |index| json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": format!("c-{index:03}")}, "spec": spec});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "last"}, "spec": {
        "nodeSelector": {"kubernetes.io/hostname": "none"},
        "resourceClaims": [{"name": "first", "resourceClaimName": "c-000"}, {"name": "last", "resourceClaimName": "c-500"}],
        "containers": [{"name": "main", "image": "none"}],
    }});
    let items = Value::from_iter((0..=500).map(claim).chain([pod]));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    plane.kubectl_with_input(
        &["create", "--validate=false", "-n", "paged", "-f", "-"],
        &list,
    )?;
    let (status, report, _) = numaloom(plane.kubeconfig(), "explain last -n paged")?;
    assert_eq!(status, 1);
    assert_ne!(
        report["pods"][0]["causes"][0]["cause"]["kind"], "missing",
        "{report}"
    );
    plane
        .kubectl(&["delete", "namespace", "paged", "--wait=false"])
        .map(drop)
}
