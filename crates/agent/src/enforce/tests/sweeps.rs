//! The sweep, against plain files.

use std::fs;

use numaloom_nri::Event;
use tempfile::TempDir;

use super::*;
use crate::enforce::sweep;

/// Writes these files of the cgroup tree, and returns a way to read any.
fn cgroups(root: &TempDir, files: &[(&str, &str)]) -> impl Fn(&str) -> String + use<> {
    let tree = root.path().join("sys/fs/cgroup");
    for (file, value) in files {
        fs::create_dir_all(tree.join(file).parent().unwrap()).unwrap();
        fs::write(tree.join(file), value).unwrap();
    }
    move |file| fs::read_to_string(tree.join(file)).unwrap()
}

#[tokio::test]
async fn the_pool_grows_back_with_no_container_event() {
    let (root, node) = fixture::node();
    let read = cgroups(
        &root,
        &[
            ("web/main/cpuset.cpus", "\n"),
            ("web/cpu.max", "50000 100000\n"),
            ("a/cpu.max", "50000 100000\n"),
        ],
    );
    watched(&node, api_pod());
    let plugin = Enforcer::new(&node);
    assert_eq!(
        plugin
            .synchronize(vec![pod("web")], vec![container("web", "main")])
            .unwrap(),
        []
    );
    sweep(&node, &[]).await;
    assert_eq!(
        node.metrics.cgroup_writes.get(),
        0,
        "an idle node is left as it is"
    );

    prepare(&node, "a", 1);
    plugin
        .create_container(&pod("a"), &container("a", "main"))
        .unwrap();
    sweep(&node, &[]).await;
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
    sweep(&node, &[]).await;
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
async fn a_pod_level_limit_gets_room_only_while_a_pinned_container_runs() {
    let (root, node) = fixture::node();
    let read = cgroups(&root, &[("a/cpu.max", "150000 50000\n")]);
    let mut limited = api_pod();
    limited["spec"]["resources"] = json!({"limits": {"cpu": "3"}});
    watched(&node, limited);
    prepare(&node, "a", 1);
    let (plugin, pod) = (Enforcer::new(&node), pod("a"));
    for name in ["init", "sidecar"] {
        plugin
            .create_container(&pod, &container("a", name))
            .unwrap();
    }
    sweep(&node, &[]).await;
    assert_eq!(read("a/cpu.max"), "250000 50000");

    plugin
        .stop_container(&pod, &container("a", "init"))
        .unwrap();
    sweep(&node, &[]).await;
    assert_eq!(read("a/cpu.max"), "150000 50000");
}

#[tokio::test]
async fn an_update_that_did_not_reach_the_cgroup_is_mended_there_and_sent_again() {
    let (root, node) = fixture::node();
    let files = [
        "web.slice/crio-1.scope/cpuset.cpus",
        "web.slice/crio-1.scope/container/cpuset.cpus",
    ];
    let read = cgroups(&root, &files.map(|file| (file, "0-7\n")));
    let mut under_crun = container("web", "main");
    under_crun.linux.get_or_insert_default().cgroups_path = "web.slice:crio:1".into();
    prepare(&node, "a", 1);
    let plugin = Enforcer::new(&node);
    plugin
        .synchronize(vec![pod("web")], vec![under_crun])
        .unwrap();
    let updates_with = |name| {
        plugin
            .create_container(&pod(name), &container(name, "main"))
            .unwrap()
            .1
    };
    assert_eq!(updates_with("before"), []);

    sweep(&node, &[]).await;
    assert_eq!(files.map(read), ["0-3,6-7"; 2]);
    assert_eq!(
        cpus_of(&updates_with("after")),
        [("web/main", Some("0-3,6-7"))]
    );
    assert_eq!(updates_with("later"), []);
}

#[tokio::test(start_paused = true)]
async fn a_running_container_whose_cgroup_is_never_found_is_reported() {
    let (_root, node) = fixture::node();
    let plugin = Enforcer::new(&node);
    plugin
        .synchronize(vec![pod("web")], vec![container("web", "main")])
        .unwrap();
    let reasons = || Vec::from_iter(node.notices.current().iter().map(|notice| notice.reason));
    let missed = sweep(&node, &[]).await;
    let missed = sweep(&node, &missed).await;
    assert_eq!(reasons(), [""; 0], "it may have just ended");

    tokio::time::advance(node.inventory().settings.rescan_period()).await;
    sweep(&node, &missed).await;
    assert_eq!(reasons(), ["CgroupNotFound"]);
}
