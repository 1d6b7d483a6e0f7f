//! `numaloom top`, on a dump.

use insta::assert_snapshot;
use serde_json::json;

use crate::dump::*;
use crate::refusal;

/// One NUMA node has run out of GPUs, and another of CPUs.
fn cluster() -> Dump {
    let sources = [
        requirements(
            "train",
            json!({"count": 4, "cpusPerGPU": 12, "hostMemoryPerGPU": "100Gi"}),
        ),
        requirements(
            "render",
            json!({"count": 1, "cpusPerGPU": 110, "hostMemoryPerGPU": "64Gi"}),
        ),
    ];
    let dump = Dump::default()
        .nodes("dgx-h100", "gpu", 2)
        .nodes("two-socket", "cpu", 1)
        .with(sources);
    let dump = dump
        .running("train", "train", "gpu-1")
        .running("render", "render", "gpu-2");
    dump.with([object("v1", "Node", "control-plane", json!({}))])
}

#[test]
fn each_numa_node_has_a_row() {
    let report = cluster().text("top -A", 0);
    assert_snapshot!("cluster", report);
    assert_documented(&report);
}

#[test]
fn totals_are_of_the_nodes_that_were_asked_for() {
    let cluster = cluster();
    let (_, report) = cluster.json("top gpu-2 -n default");
    assert_eq!(
        report["total"]["gpus"],
        json!({"total": 8, "used": 1, "free": 7, "stranded": 3})
    );
    assert_eq!(report["nodes"][0]["numaNodes"][0]["cpus"]["free"], 0);
    assert_eq!(
        (&report["pods"][0]["name"], report["pods"].get(1)),
        (&json!("render"), None)
    );
    assert_eq!(cluster.json("top -n other").1["pods"], json!([]));
    assert!(refusal(&mut cluster.command("top gpu-9")).contains("found no node \"gpu-9\""));
}
