use k8s_openapi::api::resource::v1::ResourceClaimTemplate;
use numaloom_api::ClaimSource;
use serde_json::{Value, from_value, json};

use super::*;
use crate::cache::Entry;
use crate::fixture::{self, put};

fn requirement(spec: Value) -> Value {
    json!({"metadata": {"namespace": "ns", "name": "job", "uid": "job-uid", "generation": 1}, "spec": spec})
}

fn parent(spec: Value) -> Arc<Parent<GpuRequirements>> {
    Entry::keep(from_value(requirement(spec)).unwrap())
}

/// As the controller makes it.
fn template(spec: Value) -> Value {
    let mut template = json!(parent(spec).object.child().unwrap());
    template["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "gpu.numaloom.dev/v1alpha1", "kind": "GPURequirements", "name": "job", "uid": "job-uid", "controller": true}
    ]);
    template
}

fn next(spec: Value, template: &Value) -> String {
    let template: ResourceClaimTemplate = from_value(template.clone()).unwrap();
    match step(
        &parent(spec),
        Some(&Child::of::<GpuRequirements>(&template)),
    ) {
        Step::Rest(ready) => ready.reason.to_owned(),
        step => format!("{step:?}"),
    }
}

#[test]
fn only_a_template_that_a_requirement_of_its_name_controls_is_ever_written() {
    let ours = template(json!({"count": 1}));
    let (same, other, invalid) = (
        json!({"count": 1, "linked": true}),
        json!({"count": 2}),
        json!({"count": 1, "memory": "9E"}),
    );
    let steps =
        |template: &Value| [&same, &other, &invalid].map(|spec| next(spec.clone(), template));
    assert_eq!(steps(&ours), ["UpToDate", "Change", "Delete"]);

    for (field, value, expected) in [
        ("uid", json!("earlier"), ["Delete"; 3]),
        (
            "controller",
            json!(false),
            ["NameTaken", "NameTaken", "InvalidSpec"],
        ),
        (
            "name",
            json!("other"),
            ["NameTaken", "NameTaken", "InvalidSpec"],
        ),
        (
            "kind",
            json!("Job"),
            ["NameTaken", "NameTaken", "InvalidSpec"],
        ),
        (
            "apiVersion",
            json!("gpu.example.com/v1"),
            ["NameTaken", "NameTaken", "InvalidSpec"],
        ),
    ] {
        let mut template = ours.clone();
        template["metadata"]["ownerReferences"][0][field] = value;
        assert_eq!(steps(&template), expected, "{field}");
    }
    let mut leaving = ours;
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert_eq!(
        steps(&leaving),
        ["Terminating", "Terminating", "InvalidSpec"]
    );
}

#[test]
fn the_webhook_reads_the_requirement_until_there_is_a_template_and_waits_out_an_old_one() {
    let index = fixture::index(json!({}));
    let pod = from_value(fixture::pod("job")).unwrap();
    let seen = || {
        let requests = index.namespace("ns").template("job")?.devices?.requests?;
        Some((requests.len(), awaits_new_template(&index, &pod)))
    };
    assert_eq!(seen(), None);
    put(&index.requirements, requirement(json!({"count": 2})));
    assert_eq!(seen(), Some((2, false)));
    put(&index.templates, template(json!({"count": 3})));
    assert_eq!(seen(), Some((3, true)));
    put(&index.templates, template(json!({"count": 2})));
    assert_eq!(seen(), Some((2, false)));
    // The pod gets this one, whatever the requirement says.
    put(&index.templates, fixture::template("job"));
    assert_eq!(seen(), Some((1, false)));
}
