//! `numaloom crds`, and our own kinds in files.

use std::fs;

use numaloom_testbed::workspace_root;
use serde_json::json;

use crate::{json, numaloom, refusal, stdout};

#[test]
fn the_chart_ships_what_crds_prints() {
    let file = "deploy/helm/numaloom/files/crds.yaml";
    let shipped = fs::read_to_string(workspace_root().join(file)).unwrap();
    assert!(
        stdout(numaloom().arg("crds")) == shipped,
        "run `cargo run -p numaloom -- crds > {file}`"
    );

    let list = json(numaloom().arg("crds"));
    assert_eq!(
        json!(serde_saphyr::from_multiple::<serde_json::Value>(&shipped).unwrap()),
        list["items"]
    );
    let plurals = list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["spec"]["names"]["plural"]);
    assert_eq!(
        Vec::from_iter(plurals),
        ["gpuclassparameters", "gpurequirements", "nodegpuslices"]
    );
}

#[test]
fn account_counts_a_pod_that_names_a_requirement() {
    let example = fs::read_to_string(workspace_root().join("examples/training.yaml")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let account = |text: String| {
        fs::write(file.path(), text).unwrap();
        let mut command = numaloom();
        command.args(["account", "-f"]).arg(file.path());
        command
    };
    let class = "apiVersion: gpu.numaloom.dev/v1alpha1\nkind: GPUClassParameters\nmetadata: {name: big}\n---\n";
    let report = json(&mut account(
        class.to_owned() + &example.replace("count: 4", "count: 3, className: big"),
    ));
    assert_eq!(
        report[0]["requests"],
        json!({"cpu": "36", "memory": "307216Mi"})
    );

    let said = refusal(&mut account(
        example.replace("cpusPerGPU: 12", "cpusPerGPU: 1.5"),
    ));
    assert!(
        said.contains(r#"GPURequirements "trainer": spec.cpusPerGPU: 1500m is not a whole number"#),
        "{said}"
    );
}

#[test]
fn the_readme_opens_with_the_real_plan_of_the_example() {
    const COMMAND: &str = "plan --machine dgx-h100 -f examples/training.yaml";
    let plan = stdout(
        numaloom()
            .current_dir(workspace_root())
            .args(COMMAND.split(' ')),
    );
    let readme = fs::read_to_string(workspace_root().join("README.md")).unwrap();
    assert!(
        readme.contains(&format!("$ numaloom {COMMAND}\n{plan}```")),
        "{plan}"
    );
}
