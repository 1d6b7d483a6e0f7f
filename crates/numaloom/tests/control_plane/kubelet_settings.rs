//! The kubelet's settings, the Node and the node's group, as they show in the slices.

use super::host::{GPU, Host, KUBELET_HEADER};
use super::*;

const DROP_IN: &str = "etc/kubelet/conf.d/50-tuning.conf";

/// The kubelet's default eviction threshold takes 50 MiB from each NUMA node.
fn numa(id: u32, cpus: &str) -> String {
    format!("numa-{id} {cpus}hugepages_2Mi=128Mi memory=8014Mi")
}

#[test]
fn a_reservation_in_a_drop_in_or_a_flag_is_published_and_so_is_a_change() -> Result<()> {
    let mut host = Host::new(&CLUSTER, "tuned")?;
    host.run_kubelet(&[])?;
    host.write(DROP_IN, format!("{KUBELET_HEADER}reservedSystemCPUs: 4-6"))?;
    host.agent.start()?;
    assert_eq!(
        offer("tuned")?,
        [&numa(0, "cpu=4 "), &numa(1, "cpu=1 "), GPU]
    );

    host.write(DROP_IN, format!("{KUBELET_HEADER}reservedSystemCPUs: 0-2"))?;
    wait_for_offer("tuned", &[&numa(0, "cpu=1 "), &numa(1, "cpu=4 "), GPU])?;
    host.run_kubelet(&["--reserved-cpus", "0,1,7"])?;
    wait_for_offer("tuned", &[&numa(0, "cpu=2 "), &numa(1, "cpu=3 "), GPU])
}

#[test]
fn a_static_manager_withholds_its_resource_and_says_why() -> Result<()> {
    let mut host = Host::new(&CLUSTER, "static")?;
    host.run_kubelet(&["--cpu-manager-policy=static", "--reserved-cpus=0"])?;
    host.agent.start()?;
    assert_eq!(offer("static")?, [&numa(0, ""), &numa(1, ""), GPU]);
    CLUSTER.plane.wait_for_event(
        "static",
        "CPUs are not offered, since the kubelet's static CPU manager",
    )?;

    host.write(
        DROP_IN,
        format!("{KUBELET_HEADER}memoryManagerPolicy: Static"),
    )?;
    wait_for_offer("static", &[GPU])?;
    host.agent
        .wait_for_page("/metrics", r#"numaloom_notices{reason="MemoryWithheld"} 1"#)
        .map(drop)
}

#[test]
fn a_broken_file_is_named_and_never_changes_the_offer() -> Result<()> {
    let mut host = Host::new(&CLUSTER, "broken")?;
    host.run_kubelet(&[])?;
    let broken = format!("{KUBELET_HEADER}reservedSystemCPUs: 3-1");
    host.write(DROP_IN, &broken)?;
    host.agent.spawn()?;
    let page = host.agent.wait_for_page("/readyz", "50-tuning.conf")?;
    assert!(
        page.contains("503 Service Unavailable") && page.contains("reservedSystemCPUs"),
        "{page}"
    );
    assert!(host.agent.get("/healthz")?.contains("200 OK"));
    assert_eq!(offer("broken")?, [""; 0]);

    host.write(DROP_IN, format!("{KUBELET_HEADER}reservedSystemCPUs: 0-2"))?;
    host.agent.wait_until_ready()?;
    let good = offer("broken")?;
    host.write(DROP_IN, &broken)?;
    host.write("sys/devices/system/cpu/online", "seven")?;
    host.agent
        .wait_for_page("/readyz", "KubeletSettingsUnreadable")?;
    CLUSTER
        .plane
        .wait_for_event("broken", "sys/devices/system/cpu/online")?;
    assert_eq!(offer("broken")?, good);
    Ok(())
}

#[test]
fn a_node_that_differs_from_a_simulated_machine_only_gets_a_warning() -> Result<()> {
    CLUSTER.plane.add_node("smaller", &[("cpu", "4")])?;
    let mut agent = CLUSTER.agent("smaller")?;
    agent.flag("--machine", "dgx-h100").start()?;
    assert!(offer("smaller")?[1].starts_with("numa-1 cpu=112 "));
    CLUSTER
        .plane
        .wait_for_event(
            "smaller",
            "the Node has 4 CPUs, and the machine has 224 online",
        )
        .map(drop)
}

#[test]
fn a_label_moves_a_node_into_its_group() -> Result<()> {
    CLUSTER.plane.add_node("grouped", &[])?;
    let mut host = Host::new(&CLUSTER, "grouped")?;
    host.write("settings.yaml", "nodeGroups: [{name: telco, nodeSelector: {role: telco}, settings: {gpus: {enabled: false}}}]")?;
    host.agent.start()?;
    let before = offer("grouped")?;
    assert_eq!(before[2], GPU);
    CLUSTER
        .plane
        .kubectl(&["label", "node", "grouped", "role=telco"])?;
    wait_for_offer("grouped", &[&before[0], &before[1]])
}
