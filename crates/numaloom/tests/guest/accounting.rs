//! Claims counted in emulated mode, from the webhook to the cgroups.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use numaloom_testbed::wait_for;

use super::*;

const PATIENCE: Duration = Duration::from_secs(300);

/// What `numaloom account` prints for a live pod.
fn account(node: &Node, pod: &str) -> Result<Value> {
    let output = Command::new(env!("CARGO_BIN_EXE_numaloom"))
        .args(["account", pod, "-o", "json", "--kubeconfig"])
        .arg(node.plane.kubeconfig())
        .output()?;
    ensure!(output.status.success(), "{output:?}");
    Ok(serde_json::from_slice::<Value>(&output.stdout)?[0].take())
}

/// Asserts that the cgroup files under `folder` say what `account` does.
fn assert_cgroup(cgroup: &Cgroup, folder: &str, expected: &Value, lifted: bool) -> Result<()> {
    let shares = expected["cpuShares"].as_u64().context("no shares")?;
    let limit = |value: &Value| value.as_u64().map_or("max".to_owned(), |it| it.to_string());
    let quota = if lifted {
        &Value::Null
    } else {
        &expected["cpuQuota"]
    };
    for (file, value) in [
        // As the kubelet and runc 1.1 turn shares into a weight.
        (
            "cpu.weight",
            (1 + (shares - 2) * 9999 / 262_142).to_string(),
        ),
        ("cpu.max", format!("{} 100000", limit(quota))),
        ("memory.max", limit(&expected["memoryMax"])),
    ] {
        cgroup.wait_for(&format!("{folder}/{file}"), &value)?;
    }
    Ok(())
}

/// Fills this much memory in the pod's `main`.
fn fill(node: &Node, pod: &str, amount: &str) -> Result<String> {
    node.exec(
        pod,
        "main",
        &format!("dd if=/dev/zero of=/dev/null bs={amount} count=1"),
    )
}

#[test]
fn a_container_lives_inside_its_limit_plus_its_claim_and_its_cgroups_are_what_account_prints()
-> Result<()> {
    let node = Node::take()?;
    node.apply(&claim("roomy", json!({"cpu": "2", "memory": "256Mi"})))?;
    let mut pod = pod("roomy", Some("roomy"));
    let limits = json!({"cpu": "500m", "memory": "64Mi"});
    pod["spec"]["restartPolicy"] = json!("Never");
    // The webhook charges `first`, so `main` has the claim's memory only from the NRI plugin.
    let [mut first, mut main, mut other] = ["first", "main", "other"].map(container);
    first["resources"] = json!({"claims": [{"name": "claim"}], "limits": limits});
    main["resources"] = first["resources"].clone();
    other["resources"] = json!({"limits": limits});
    pod["spec"]["containers"] = json!([first, main, other]);
    node.run(&pod)?;

    let cgroups = &account(&node, "roomy")?["cgroups"];
    assert_eq!(cgroups["containers"]["main"]["memoryMax"], 320 << 20);
    assert_eq!(cgroups["pod"]["memoryMax"], 448 << 20);
    assert_cgroup(&node.cgroup("roomy", "main")?, "..", &cgroups["pod"], true)?;
    for (name, lifted) in [("first", true), ("main", true), ("other", false)] {
        assert_cgroup(
            &node.cgroup("roomy", name)?,
            ".",
            &cgroups["containers"][name],
            lifted,
        )?;
    }

    fill(&node, "roomy", "200M")?;
    assert!(fill(&node, "roomy", "400M").is_err());
    wait_for("the container to be killed", PATIENCE, || {
        let statuses = &node.plane.get_json(&["pod", "roomy"])?["status"]["containerStatuses"];
        let reason = &statuses[1]["state"]["terminated"]["reason"];
        ensure!(reason == "OOMKilled", "{statuses}");
        Ok(())
    })
}

#[test]
fn a_packet_worker_runs_without_repeating_any_amount() -> Result<()> {
    let node = Node::take()?;
    node.plane.apply(&node.example("packet-worker.yaml")?)?;
    node.wait_for_pod("packet-worker")?;
    let script = "fallocate -l 16M /hugepages/rings && ls /hugepages | xargs
                  fallocate -l 2M /hugepages/more 2>/dev/null || echo and no more";
    assert_eq!(
        node.exec("packet-worker", "main", script)?,
        "mempool rings\nand no more"
    );

    let values = |container| {
        let cgroup = node.cgroup("packet-worker", container)?;
        let files = ["cpuset.cpus", "cpu.max", "memory.max", "hugetlb.2MB.max"];
        files
            .map(|file| cgroup.read(file))
            .into_iter()
            .collect::<Result<Vec<_>>>()
    };
    assert_eq!(values("main")?, ["2-3", "max 100000", "max", "33554432"]);
    assert_eq!(
        values("log-shipper")?,
        ["0-1,4-7", "20000 100000", "33554432", "0"]
    );
    Ok(())
}

#[test]
fn an_undercharged_pod_is_refused_and_one_with_a_controller_comes_back_charged() -> Result<()> {
    let node = Node::take()?;
    // Both are admitted before their claims exist, so the webhook cannot charge them.
    let mut bare = pod("bare", Some("after-bare"));
    bare["metadata"]["annotations"] =
        json!({"numaloom.dev/charge": r#"{"main": {"added": {"cpu": "2"}}}"#});
    node.apply(&bare)?;
    let spec = pod("", Some("after-job"))["spec"].take();
    let template = json!({"metadata": {"labels": {"app": "replaced"}}, "spec": spec});
    node.apply(&json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "replaced"},
        "spec": {"selector": {"matchLabels": {"app": "replaced"}}, "template": template},
    }))?;
    let owned = || {
        Ok::<_, anyhow::Error>(node.plane.get_json(&["pods", "-l=app=replaced"])?["items"].take())
    };
    let first = wait_for("the first pod", PATIENCE, || {
        (owned()?[0]["metadata"]["name"].as_str().map(str::to_owned)).context("there is none")
    })?;
    for name in ["after-bare", "after-job"] {
        node.apply(&claim(name, json!({"cpu": "2"})))?;
    }

    let message =
        (node.plane).wait_for_event("bare", "requests less than its claims take (cpu: 0 of 2)")?;
    assert!(
        message.contains("or with requests of at least cpu: 2"),
        "{message}"
    );
    let second = wait_for("a second pod to run", PATIENCE, || {
        let pods = owned()?;
        let running =
            (pods.as_array().into_iter().flatten()).find(|pod| pod["status"]["phase"] == "Running");
        running.cloned().with_context(|| pods.to_string())
    })?;
    node.plane.kubectl(&["delete", "replicaset", "replaced"])?;
    assert_ne!(second["metadata"]["name"], first);
    assert_eq!(
        second["spec"]["containers"][0]["resources"]["requests"]["cpu"],
        "2"
    );
    assert_eq!(
        node.plane.get_json(&["pod", "bare"])?["status"]["phase"],
        "Pending"
    );
    Ok(())
}

#[test]
fn a_resize_keeps_the_claim_in_the_cgroup_and_cannot_take_the_charge_away() -> Result<()> {
    let node = Node::take()?;
    node.apply(&claim("resized", json!({"cpu": "2", "memory": "128Mi"})))?;
    let mut pod = pod("resized", Some("resized"));
    // No container names the claim, so Kubernetes lets `main` be resized although it bears the charge.
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "64Mi"}});
    node.run(&pod)?;
    let main = node.cgroup("resized", "main")?;
    assert_eq!(main.read("memory.max")?, (64 << 20).to_string());

    let resize = |resources: Value| {
        let patch = json!({"spec": {"containers": [{"name": "main", "resources": resources}]}});
        node.plane.kubectl(&[
            "patch",
            "pod",
            "resized",
            "--subresource=resize",
            "-p",
            &patch.to_string(),
        ])
    };
    let refusal = format!(
        "{:#}",
        resize(json!({"requests": {"cpu": "1"}})).unwrap_err()
    );
    assert!(refusal.contains("numaloom"), "{refusal}");
    resize(json!({"limits": {"memory": "224Mi"}}))?;
    main.wait_for("memory.max", &(96 << 20).to_string())?;
    main.wait_for("../memory.max", &(224 << 20).to_string())
}
