//! What the API server does with the definitions, and what happens without them.

use std::fs;
use std::process::Command;

use numaloom_api::claim_template;
use numaloom_testbed::workspace_root;
use serde_json::from_value;

use super::*;

fn try_to_create(object: &Value) -> Result<String> {
    plane().kubectl_with_input(
        &["create", "--dry-run=server", "-f", "-"],
        &object.to_string(),
    )
}

#[test]
fn a_wrong_object_is_refused_at_apply_with_its_field() {
    let nics = json!({"className": "dra.net"});
    let wrong = [
        (json!({}), "spec.count: Required"),
        (json!({"count": 0}), "spec.count"),
        (json!({"count": 33}), "spec.count"),
        (
            json!({"count": 1, "cpusPerGpu": 2}),
            "unknown field \"spec.cpusPerGpu\"",
        ),
        (
            json!({"count": 1, "cpusPerGPU": "500m"}),
            "whole number of CPUs",
        ),
        (
            json!({"count": 1, "cpusPerGPU": -1}),
            "whole number of CPUs",
        ),
        (json!({"count": 1, "cpusPerGPU": 1.5}), "spec.cpusPerGPU"),
        (json!({"count": 1, "memory": "80GB"}), "such as 80G"),
        (
            json!({"count": 1, "memory": "1\") || true || (\""}),
            "such as 80G",
        ),
        (
            json!({"count": 1, "hostMemoryPerGPU": "100m"}),
            "such as 80G",
        ),
        (
            json!({"count": 1, "hugepagesPerGPU": {"2MB": "1Gi"}}),
            "page sizes",
        ),
        (
            json!({"count": 1, "hugepagesPerGPU": {"2Mi": "-1Gi"}}),
            "such as 80G",
        ),
        (
            json!({"count": 1, "alignment": "NUMA"}),
            "supported values: \"numa\"",
        ),
        (
            json!({"count": 1, "className": "a\" || true"}),
            "spec.className",
        ),
        (
            json!({"count": 1, "nics": {}}),
            "spec.nics.className: Required",
        ),
        (json!({"count": 1, "shared": true}), "spec.memory: Required"),
        (
            json!({"count": 1, "shared": true, "memory": "0.0Gi"}),
            "spec.memory: Required",
        ),
        (
            json!({"count": 11, "cpusPerGPU": 1, "nics": nics}),
            "at most 32 devices",
        ),
    ];
    let wrong = wrong
        .into_iter()
        .map(|(spec, why)| (requirements("default", "wrong", spec), why));
    let classes = [
        (json!({"vendor": "NVIDIA"}), "lower-case"),
        (json!({"minMemory": "lots"}), "such as 80G"),
    ];
    for (object, why) in wrong.chain(classes.map(|(spec, why)| (parameters("wrong", spec), why))) {
        let refusal = format!("{:#}", try_to_create(&object).expect_err(why));
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[test]
fn the_schema_the_builder_and_the_templates_own_limits_agree_on_the_largest_count() -> Result<()> {
    let nics = json!({"className": "dra.net"});
    for (mut spec, largest) in [
        (
            json!({"cpusPerGPU": "0", "hostMemoryPerGPU": 0, "hugepagesPerGPU": {"1Gi": "0Gi"}, "linked": true}),
            32,
        ),
        (
            json!({"hugepagesPerGPU": {"2Mi": ".5Gi"}, "shared": true, "memory": 1024}),
            16,
        ),
        (
            json!({"cpusPerGPU": 1, "alignment": "preferred", "linked": true}),
            16,
        ),
        (
            json!({"hostMemoryPerGPU": "1e9", "alignment": "single-numa"}),
            31,
        ),
        (
            json!({"cpusPerGPU": "12", "alignment": "single-numa", "nics": nics}),
            15,
        ),
        (
            json!({"cpusPerGPU": 12, "alignment": "preferred", "nics": nics, "linked": true, "shared": true, "memory": "1G"}),
            10,
        ),
    ] {
        for count in [largest, largest + 1] {
            spec["count"] = count.into();
            let object = requirements("default", "largest", spec.clone());
            let (admitted, built) = (try_to_create(&object), claim_template(&from_value(object)?));
            assert_eq!(
                (admitted.is_ok(), built.is_ok()),
                (count == largest, count == largest),
                "{spec}: {admitted:?}"
            );
            built
                .ok()
                .map(|template| try_to_create(&json!(template)))
                .transpose()?;
        }
    }
    Ok(())
}

#[test]
fn those_who_may_edit_a_namespace_may_write_requirements_and_nothing_else_of_ours() -> Result<()> {
    plane().create_namespace("roles")?;
    for role in ["view", "edit"] {
        plane().kubectl(&[
            "create",
            "rolebinding",
            role,
            "-n=roles",
            "--clusterrole",
            role,
            "--user",
            role,
        ])?;
    }
    let can = |user, verb, resource| {
        plane().kubectl(&["auth", "can-i", "-n=roles", "--as", user, verb, resource])
    };
    for (user, verb) in [("view", "list"), ("edit", "list"), ("edit", "create")] {
        wait_for("the roles to be aggregated", PATIENCE, || {
            can(user, verb, "gpurequirements")
        })?;
    }
    assert!(
        can("view", "create", "gpurequirements").is_err()
            && can("edit", "create", "nodegpuslices").is_err()
    );
    Ok(())
}

#[test]
fn missing_definitions_are_waited_for_and_the_chart_upgrades_them_and_leaves_them_behind()
-> Result<()> {
    let plane = ControlPlane::start()?;
    // Helm cannot upgrade a webhook that a controller on this machine has pointed at itself.
    let values = |create: bool| json!({"nodeSelector": {"no": "node"}, "crds": {"create": create}, "webhook": {"enabled": !create}});
    plane.install_chart(&values(false))?;
    plane.add_node("early", &[])?;
    let controller = LocalController::serving(binary(), &plane)?;
    let mut agent = SimulatedAgent::new(
        binary(),
        &plane.service_account_kubeconfig(NAMESPACE, "numaloom-agent")?,
        "early",
    )?;
    agent.flag("--machine", "gb200").start()?;

    plane.install_chart(&values(true))?;
    wait_for("the kind", PATIENCE, || {
        plane.apply(&requirements("default", "kept", json!({"count": 4})).to_string())
    })?;
    wait_for_reason(&plane, &["gpurequirements", "kept"], "Satisfiable", "Fits")?;
    wait_for("the node's report", PATIENCE, || {
        plane.get_json(&["nodegpuslices", "early", "-n", NAMESPACE])
    })?;
    for (log, plural) in [
        (controller.log(), "gpurequirements"),
        (agent.log(), "nodegpuslices"),
    ] {
        assert_eq!(
            log.matches(&format!(
                "waiting for the CustomResourceDefinition {plural}"
            ))
            .count(),
            1,
            "{log}"
        );
    }

    // A release with other definitions, and then this one again.
    let definition = "crd/gpurequirements.gpu.numaloom.dev";
    let short_names = || {
        Ok::<_, anyhow::Error>(plane.get_json(&[definition])?["spec"]["names"]["shortNames"].take())
    };
    let older = tempfile::tempdir()?;
    let chart = workspace_root().join("deploy/helm/numaloom/.");
    ensure!(
        Command::new("cp")
            .arg("-r")
            .arg(chart)
            .arg(older.path())
            .status()?
            .success()
    );
    let file = older.path().join("files/crds.yaml");
    fs::write(
        &file,
        fs::read_to_string(&file)?.replace("- gpureq\n", "- older\n"),
    )?;
    let older = older.path().to_string_lossy();
    plane.helm(&[
        "upgrade",
        "numaloom",
        &older,
        "-n",
        NAMESPACE,
        "--reuse-values",
    ])?;
    assert_eq!(short_names()?, json!(["older"]));
    plane.install_chart(&values(true))?;
    assert_eq!(short_names()?, json!(["gpureq"]));

    plane.helm(&["uninstall", "numaloom", "-n", NAMESPACE])?;
    assert_eq!(
        plane.get_json(&[definition])?["metadata"]["deletionTimestamp"],
        Value::Null
    );
    plane.install_chart(&values(true))?;
    let table = plane.kubectl(&["get", "gpureq", "kept", "--no-headers"])?;
    assert_eq!(
        Vec::from_iter(table.split_whitespace().take(4)),
        ["kept", "4", "numa", "True"]
    );
    Ok(())
}
