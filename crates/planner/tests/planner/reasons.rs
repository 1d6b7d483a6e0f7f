//! What an explanation says on machines like ours.

use numaloom_planner::Cluster;
use serde_json::{Value, json};

use crate::fixtures::{
    aligned, dgx_cluster, gpus, host, placed, plain_groups, pod, pod_json, pod_with, request,
    requesting, selectors, template, typed, with,
};

/// Each node gets a pod with each of these claims.
fn busy(nodes: usize, claims: &[Value]) -> Cluster {
    let mut cluster = dgx_cluster(nodes, &[]);
    for (index, claim) in claims.iter().enumerate() {
        cluster
            .add_template(&typed(&template("old", claim.clone())))
            .unwrap();
        for node in 0..nodes {
            let pod = with(
                pod_json(&format!("old-{index}"), &["old"]),
                json!({"spec": {"nodeName": format!("n{node}")}}),
            );
            placed(&mut cluster, &typed(&pod));
        }
    }
    cluster
}

fn on_numa(id: u32, mut request: Value) -> Value {
    request["exactly"]["selectors"] =
        selectors(&format!("device.attributes['dra.net'].numaNode == {id}"));
    request
}

fn told(cluster: &mut Cluster, pod: &k8s_openapi::api::core::v1::Pod) -> Vec<String> {
    let explanation = cluster.explain(pod).unwrap();
    let groups = explanation.refusal.groups.iter().flat_map(|group| {
        let holders = group.holders.iter().map(|it| {
            format!(
                "{} has {}",
                it.pods.join(" "),
                it.amount
                    .map_or(it.devices.len().to_string(), |it| it.to_string())
            )
        });
        [group.to_string()].into_iter().chain(holders)
    });
    groups
        .chain(
            explanation
                .suggestions
                .iter()
                .map(|it| it.change.to_string()),
        )
        .collect()
}

fn explained(cluster: &mut Cluster, claim: Value) -> Vec<String> {
    cluster.add_template(&typed(&template("t", claim))).unwrap();
    told(cluster, &pod("p", &["t"]))
}

#[test]
fn gpus_that_are_free_but_scattered() {
    let mut cluster = busy(12, &[0, 1].map(|it| aligned(&[on_numa(it, gpus("g", 2))])));
    assert_eq!(
        explained(&mut cluster, aligned(&[gpus("g", 4)])),
        [
            "12 nodes: 4 GPUs are free, but at most 2 on one NUMA node, and 4 are needed (claim t, request g)",
            "default/old-0 has 2",
            "default/old-1 has 2",
            "ask for count: 2 instead of 4 (claim t, request g)",
            "drop the constraint on resource.kubernetes.io/numaNode (claim t)",
        ]
    );
}

#[test]
fn gpus_on_one_side_and_cpus_on_the_other() {
    let claims = [
        aligned(&[on_numa(0, gpus("g", 4))]),
        aligned(&[on_numa(1, host("h", json!({"cpu": "100"})))]),
    ];
    assert_eq!(
        explained(
            &mut busy(2, &claims),
            aligned(&[host("h", json!({"cpu": "16"})), gpus("g", 1)])
        ),
        [
            "2 nodes: where the NUMA node suits the other requests, the request is for 16 CPUs, \
             but one NUMA node has at most 12 free (claim t, request h)",
            "default/old-1 has 100",
            "ask for cpu: 12 instead of 16 (claim t, request h)",
            "drop the constraint on resource.kubernetes.io/numaNode (claim t)",
        ]
    );
}

#[test]
fn cpus_on_one_side_and_memory_on_the_other() {
    let claims = [
        on_numa(0, host("h", json!({"cpu": "100"}))),
        on_numa(1, host("h", json!({"memory": "1000Gi"}))),
    ];
    assert_eq!(
        explained(
            &mut busy(1, &claims.map(|it| aligned(&[it]))),
            aligned(&[host("h", json!({"cpu": "16", "memory": "100Gi"}))])
        ),
        [
            "1 node: the request is for 16 CPUs, but one NUMA node with enough memory has at most 10 free (claim t, request h)",
            "default/old-0 has 100",
            "ask for cpu: 10 instead of 16 (claim t, request h)",
        ]
    );
}

#[test]
fn more_than_a_numa_node_has() {
    assert_eq!(
        explained(
            &mut busy(1, &[]),
            aligned(&[host("h", json!({"memory": "1500Gi"}))])
        ),
        [
            "1 node: the request is for 1500Gi of memory, but one NUMA node has only 1Ti in all (claim t, request h)",
            "ask for memory: 1Ti instead of 1500Gi (claim t, request h)",
        ]
    );
}

#[test]
fn a_selector_that_no_gpu_passes() {
    let expression = "device.capacity['numaloom.dev'].memory.compareTo(quantity('80Gi')) >= 0";
    assert_eq!(
        explained(
            &mut busy(3, &[]),
            aligned(&[request(
                "g",
                "gpu.numaloom.dev",
                json!({"selectors": selectors(expression)})
            )])
        ),
        [
            format!(
                "3 nodes: none of 8 GPUs passes the selector `{expression}` (claim t, request g)"
            ),
            format!("drop the selector `{expression}` (claim t)"),
        ]
    );
}

#[test]
fn groups_are_told_as_a_whole() {
    assert_eq!(
        explained(
            &mut busy(1, &[aligned(&[gpus("g", 1)])]),
            plain_groups(8, 4)
        ),
        [
            "1 node: 8 GPUs are needed, but 7 of 8 are free (claim t, 8 requests from gpu-0 to gpu-7)",
            "default/old-0 has 1"
        ]
    );
    let lines = explained(
        &mut busy(1, &[aligned(&[host("h", json!({"cpu": "40"}))])]),
        plain_groups(8, 20),
    );
    assert_eq!(
        lines[..3],
        [
            "1 node: after the pod's earlier requests, where the NUMA node suits the other requests, \
             the request is for 20 CPUs, but one NUMA node has at most 10 free (claim t, request host-7)",
            "default/old-0 has 40",
            "ask for cpu: 17 instead of 20 (claim t, 8 requests from host-0 to host-7)",
        ]
    );
}

#[test]
fn nodes_that_differ_only_in_figures_are_one_group() {
    let mut cluster = dgx_cluster(3, &[]);
    for cpu in ["200", "190", "210"] {
        placed(
            &mut cluster,
            &pod_with(&format!("uses-{cpu}"), requesting(json!({"cpu": cpu}))),
        );
    }
    let pod = pod_with("p", requesting(json!({"cpu": "50"})));
    assert_eq!(
        told(&mut cluster, &pod),
        [
            "3 nodes, at best: the pod needs 50 CPUs, but the node has 34 of 224 left",
            "default/uses-190 has 190",
            "let the pod request cpu: 34 instead of 50",
        ]
    );
    assert_eq!(
        cluster.explain(&pod).unwrap().refusal.groups[0].nodes,
        ["n1", "n0", "n2"]
    );
    assert_eq!(
        cluster
            .explain(&pod_with("p", requesting(json!({"cpu": "20"}))))
            .unwrap()
            .fits,
        ["n0", "n1"]
    );
}
