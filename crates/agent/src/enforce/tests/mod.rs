//! The plugin against a stand-in runtime, and the sweep against plain files. The guest tests use the real ones.

mod charged;
mod sweeps;

use std::sync::Arc;

use numaloom_nri::testing::Runtime;
use numaloom_nri::{
    Container, ContainerState, ContainerUpdate, LinuxResources, Plugin, PodSandbox,
};
use numaloom_placement::Share;
use serde_json::{Value, json};

use super::plugin::Enforcer;
use super::stay_connected;
use crate::fixture;
use crate::node::Node;

fn pod(name: &str) -> PodSandbox {
    let mut pod = PodSandbox::new(
        format!("sandbox-{name}"),
        "ns",
        format!("pod-{name}"),
        format!("pod-uid-{name}"),
    );
    pod.linux.get_or_insert_default().cgroup_parent = format!("/{name}");
    pod
}

/// A running container with a limit of half a CPU.
fn container(pod: &str, name: &str) -> Container {
    let mut container = Container::new(format!("{pod}/{name}"), format!("sandbox-{pod}"), name);
    container.set_state(ContainerState::Running);
    container.set_cpu_quota(50_000).set_hugepage_limit("2MB", 0);
    container.linux.get_or_insert_default().cgroups_path = format!("/{pod}/{name}");
    container
}

fn prepare(node: &Node, name: &str, numa_node: u32) {
    node.ledger
        .send_modify(|ledger| drop(ledger.insert(fixture::hold(name, numa_node))));
}

/// The API server's `pod-a`, which names claim `a` and repeats its amounts.
fn api_pod() -> Value {
    let amounts = json!({"cpu": "2", "memory": "256Mi", "hugepages-2Mi": "16Mi"});
    json!({
        "metadata": {"name": "pod-a", "namespace": "ns", "uid": "pod-uid-a"},
        "spec": {
            "resourceClaims": [{"name": "claim", "resourceClaimName": "a"}],
            "containers": [{"name": "main", "resources": {"claims": [{"name": "claim"}], "requests": amounts}}],
        },
    })
}

fn watched(node: &Node, pod: Value) {
    let event = kube::runtime::watcher::Event::Apply(serde_json::from_value(pod).unwrap());
    node.pods.send_if_modified(|pods| pods.apply(event));
}

fn cpus_of(updates: &[ContainerUpdate]) -> Vec<(&str, Option<&str>)> {
    updates
        .iter()
        .map(|update| (update.container_id.as_str(), update.cpus()))
        .collect()
}

#[test]
fn a_pinned_container_gets_its_claim_and_the_others_make_room() {
    let (_root, node) = fixture::node();
    let plugin = Enforcer::new(&node);
    let (ordinary, _) = plugin
        .create_container(&pod("web"), &container("web", "main"))
        .unwrap();
    assert_eq!(
        (
            ordinary.cpus(),
            ordinary.mems(),
            ordinary.cpu_quota(),
            ordinary.env.len()
        ),
        (Some("0-7"), None, None, 0)
    );

    prepare(&node, "a", 1);
    let (pinned, updates) = plugin
        .create_container(&pod("a"), &container("a", "main"))
        .unwrap();
    assert_eq!(
        (pinned.cpus(), pinned.mems(), pinned.cpu_quota()),
        (Some("4-5"), Some("1"), Some(-1))
    );
    assert_eq!(pinned.hugepage_limit("2MB"), Some(16 << 20));
    assert_eq!(cpus_of(&updates), [("web/main", Some("0-3,6-7"))]);
    assert!(updates[0].ignore_failure);
}

#[test]
fn each_container_gets_what_it_names_and_a_restart_gets_the_same() {
    let (_root, node) = fixture::node();
    prepare(&node, "a", 1);
    let plugin = Enforcer::new(&node);
    let create = |name| {
        let (adjustment, updates) = plugin
            .create_container(&pod("a"), &container("a", name))
            .unwrap();
        assert_eq!(updates, []);
        plugin
            .stop_container(&pod("a"), &container("a", name))
            .unwrap();
        let env: Vec<_> = adjustment
            .env
            .iter()
            .map(|variable| variable.value.as_str())
            .collect();
        format!("{} {env:?}", adjustment.cpus().unwrap())
    };
    for name in ["init", "main", "main"] {
        assert_eq!(create(name), r#"4-5 ["4-5", "1", "0000:81:00.0=4-5"]"#);
    }
    assert_eq!(create("viewer"), r#"0-3,6-7 ["", "1", "0000:81:00.0="]"#);
    assert_eq!(create("sidecar"), "0-3,6-7 []");
}

#[test]
fn a_pod_of_the_same_name_with_another_uid_gains_nothing() {
    let (_root, node) = fixture::node();
    prepare(&node, "a", 1);
    let mut twin = pod("a");
    twin.uid = "another".into();
    let (adjustment, _) = Enforcer::new(&node)
        .create_container(&twin, &container("a", "main"))
        .unwrap();
    assert_eq!(
        (adjustment.cpus(), adjustment.cpu_quota()),
        (Some("0-3,6-7"), None)
    );
}

#[test]
fn a_resize_does_not_bring_the_quota_back() {
    let (_root, node) = fixture::node();
    prepare(&node, "a", 1);
    let mut requested = LinuxResources::default();
    requested.set_cpu_quota(100_000);
    let updates = Enforcer::new(&node)
        .update_container(&pod("a"), &container("a", "main"), &requested)
        .unwrap();
    assert_eq!(
        (
            updates[0].cpus(),
            updates[0].cpu_quota(),
            updates[0].ignore_failure
        ),
        (Some("4-5"), Some(-1), false)
    );
}

#[test]
fn a_container_on_the_shared_pool_too_keeps_a_quota_that_covers_its_own_cpus() {
    let (_root, node) = fixture::node();
    let mut hold = fixture::hold("a", 1);
    let Share::Zone(zone) = &mut hold.grants[0].share else {
        panic!("the first grant is the zone's")
    };
    zone.shared_pool = true;
    node.ledger.send_modify(|ledger| drop(ledger.insert(hold)));
    let plugin = Enforcer::new(&node);
    let (mixed, _) = plugin
        .create_container(&pod("a"), &container("a", "main"))
        .unwrap();
    assert_eq!(
        (mixed.cpus(), mixed.cpu_quota()),
        (Some("0-7"), Some(200_000))
    );

    prepare(&node, "b", 0);
    let (_, updates) = plugin
        .create_container(&pod("b"), &container("b", "main"))
        .unwrap();
    assert_eq!(cpus_of(&updates), [("a/main", Some("0-1,4-7"))]);
}

#[test]
fn cpusets_are_left_to_a_kubelet_that_pins_or_may_pin() {
    for kubelet_pins_cpus in [Some(true), None] {
        let (_root, node) = fixture::node();
        node.inventory.send_modify(|inventory| {
            Arc::make_mut(inventory).kubelet_pins_cpus = kubelet_pins_cpus
        });
        let plugin = Enforcer::new(&node);
        let mut guaranteed = container("db", "main");
        guaranteed.set_cpus("6-7");
        assert_eq!(
            plugin
                .synchronize(vec![pod("db")], vec![guaranteed.clone()])
                .unwrap(),
            []
        );
        assert_eq!(
            plugin
                .create_container(&pod("db"), &guaranteed)
                .unwrap()
                .0
                .cpus(),
            None
        );
    }
}

#[test]
fn a_claim_from_before_the_kubelet_began_to_pin_keeps_its_cpus() {
    let (_root, node) = fixture::node();
    prepare(&node, "a", 1);
    (node.inventory)
        .send_modify(|inventory| Arc::make_mut(inventory).kubelet_pins_cpus = Some(true));
    let created = Enforcer::new(&node).create_container(&pod("a"), &container("a", "main"));
    assert_eq!(created.unwrap().0.cpus(), Some("4-5"));
}

#[test]
fn a_pod_that_names_a_claim_it_was_not_given_is_refused() {
    let (_root, node) = fixture::node();
    prepare(&node, "a", 1);
    let mut second = api_pod();
    second["metadata"] = json!({"name": "pod-b", "namespace": "ns", "uid": "pod-uid-b"});
    watched(&node, second);
    let refusal =
        || (Enforcer::new(&node).create_container(&pod("b"), &container("b", "main"))).unwrap_err();
    assert!(refusal().starts_with("claim ns/a is still prepared for an earlier pod"));
    watched(&node, api_pod());
    assert!(refusal().starts_with("claim ns/a holds its CPUs and memory for pod pod-a"));
}

#[tokio::test]
async fn containers_that_were_created_meanwhile_are_repaired_on_reconnect() {
    let (_root, node) = fixture::node();
    prepare(&node, "a", 1);
    let runtime = Runtime::listen(&node.options.nri_socket).unwrap();
    let script = async {
        runtime
            .accept()
            .await
            .unwrap()
            .synchronize(&[], &[])
            .await
            .unwrap();
        node.runtime_connected
            .subscribe()
            .wait_for(|connected| !connected)
            .await
            .unwrap();

        let mut ended = container("a", "init");
        ended.set_state(ContainerState::Stopped);
        let containers = [ended, container("a", "main"), container("web", "main")];
        let mut connection = runtime.accept().await.unwrap();
        let updates = connection
            .synchronize(&[pod("a"), pod("web")], &containers)
            .await
            .unwrap();
        assert_eq!(
            cpus_of(&updates),
            [("a/main", Some("4-5")), ("web/main", Some("0-3,6-7"))]
        );
        assert_eq!(
            (updates[0].mems(), updates[0].cpu_quota()),
            (Some("1"), Some(-1))
        );
    };
    tokio::select! {
        () = script => {}
        () = stay_connected(&node) => panic!("it never ends"),
    }
}
