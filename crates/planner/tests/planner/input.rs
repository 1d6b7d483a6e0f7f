//! What an API server would refuse is an error that names its field.

use numaloom_planner::Builder;
use serde_json::json;

use crate::fixtures::{
    add, class, cluster, gpus, host, node, pod_with, request, requesting, selectors, slice,
    template, with,
};

#[test]
fn a_bad_object_is_named_with_its_field() {
    let asking = |request| template("t", json!({"requests": [request]}));
    let constrained = |constraint| {
        template(
            "t",
            json!({"requests": [gpus("g", 1)], "constraints": [constraint]}),
        )
    };
    let bomb = format!(
        "{}true{}",
        "[1,2,3,4,5,6,7,8].all(x, ".repeat(9),
        ")".repeat(9)
    );
    let claim = "ResourceClaimTemplate t: spec.spec.devices";
    let cases = [
        (
            class("c", "device.driver =="),
            "DeviceClass c: spec.selectors[0].cel.expression: bad CEL".to_owned(),
        ),
        (
            asking(request("r", "c", json!({"selectors": selectors(&bomb)}))),
            format!("{claim}.requests[0].exactly.selectors[0].cel.expression: it costs more than"),
        ),
        (
            asking(host("r", json!({"cpu": "-1"}))),
            format!("{claim}.requests[0].exactly.capacity.requests[cpu]: -1 is negative"),
        ),
        (
            asking(request("r", "c", json!({"count": -1}))),
            format!("{claim}.requests[0].exactly.count: "),
        ),
        (
            asking(json!({"name": "r"})),
            format!("{claim}.requests[0]: set one of"),
        ),
        (
            template("t", json!({"requests": vec![gpus("g", 1); 33]})),
            format!("{claim}.requests: it has 33 entries"),
        ),
        (
            constrained(json!({"matchAttribute": "numaNode"})),
            format!("{claim}.constraints[0].matchAttribute: \"numaNode\" needs a domain"),
        ),
        (
            constrained(json!({"matchAttribute": "a/b", "requests": ["h"]})),
            format!("{claim}.constraints[0].requests: the claim has no"),
        ),
        (
            slice(
                "s",
                json!([{"name": "a"}, {"name": "b", "capacity": {"memory": {"value": "lots"}}}]),
            ),
            "ResourceSlice s: spec.devices[1].capacity[memory].value: ".to_owned(),
        ),
        (
            slice(
                "s",
                json!([{"name": "a", "attributes": {"v": {"version": "1"}}}]),
            ),
            "ResourceSlice s: spec.devices[0].attributes[v]: \"1\" is not a semantic version"
                .to_owned(),
        ),
        (
            with(node("n"), json!({"status": {"allocatable": {"cpu": "x"}}})),
            "Node n: status.allocatable[cpu]: ".to_owned(),
        ),
    ];
    for (object, expected) in cases {
        let error = add(&mut Builder::default(), &object)
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(&expected), "{error}");
    }
}

#[test]
fn a_bad_pod_in_a_gang_leaves_nothing_placed() {
    let mut cluster = cluster(&[node("n")]);
    let before = cluster.usage();
    let good = pod_with("good", requesting(json!({"cpu": "1"})));
    let stray = pod_with(
        "p",
        json!({"containers": [{"name": "main", "resources": {"claims": [{"name": "gpus"}]}}]}),
    );
    for (bad, field) in [
        (
            pod_with("p", requesting(json!({"cpu": "x"}))),
            "spec.containers[0].resources.requests[cpu]",
        ),
        (stray, "spec.containers[0].resources.claims[0].name"),
    ] {
        let gang = [good.clone(), bad];
        assert_eq!(cluster.place_gang(&gang).unwrap_err().field, field);
        assert_eq!(cluster.fill(&gang, 9).unwrap_err().field, field);
        assert_eq!(cluster.usage(), before);
    }
}
