//! The plugin against a stand-in runtime, and the sweep against plain files. The guest tests use the real ones.

use std::fs;
use std::sync::Arc;

use numaloom_nri::testing::Runtime;
use numaloom_nri::{
    Container, ContainerState, ContainerUpdate, Event, LinuxResources, Plugin, PodSandbox,
};
use numaloom_placement::Share;

use super::plugin::Enforcer;
use super::{stay_connected, sweep};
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

#[tokio::test]
async fn the_pool_grows_back_with_no_container_event() {
    let (root, node) = fixture::node();
    let cgroup = |file: &str| root.path().join("sys/fs/cgroup").join(file);
    let read = |file| fs::read_to_string(cgroup(file)).unwrap();
    for (file, value) in [
        ("web/main/cpuset.cpus", "\n"),
        ("web/cpu.max", "50000 100000\n"),
        ("a/cpu.max", "50000 100000\n"),
    ] {
        fs::create_dir_all(cgroup(file).parent().unwrap()).unwrap();
        fs::write(cgroup(file), value).unwrap();
    }
    let plugin = Enforcer::new(&node);
    assert_eq!(
        plugin
            .synchronize(vec![pod("web")], vec![container("web", "main")])
            .unwrap(),
        []
    );
    sweep(&node).await;
    assert_eq!(
        node.metrics.cgroup_writes.get(),
        0,
        "an idle node is left as it is"
    );

    prepare(&node, "a", 1);
    plugin
        .create_container(&pod("a"), &container("a", "main"))
        .unwrap();
    sweep(&node).await;
    assert_eq!(
        [
            read("web/main/cpuset.cpus"),
            read("web/cpu.max"),
            read("a/cpu.max")
        ],
        ["0-3,6-7", "50000 100000\n", "max"]
    );

    plugin.event(Event::StopPodSandbox, &pod("a"), None);
    node.ledger
        .send_modify(|ledger| drop(ledger.remove("uid-a")));
    sweep(&node).await;
    assert_eq!(read("web/main/cpuset.cpus"), "0-7");
    let (_, updates) = plugin
        .create_container(&pod("next"), &container("next", "main"))
        .unwrap();
    assert_eq!(
        cpus_of(&updates),
        [("web/main", Some("0-7"))],
        "the runtime's record follows at its next call"
    );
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
