//! What is published, and when.

use std::collections::BTreeSet;
use std::thread::sleep;

use numaloom_testbed::shared_machines;
use numaloom_topology::Machine;

use super::host::{GPU, Host};
use super::*;

/// Publishes a machine with whole cores and without. Returns the devices of the latter.
fn publish(node: &str, flag: &str, machine: &Path) -> Result<Vec<Value>> {
    let mut agent = CLUSTER.agent(node)?;
    let settings = agent.path("settings.yaml");
    agent.flag(flag, machine).flag("--config", &settings);
    for whole_cores in [true, false] {
        std::fs::write(&settings, format!("wholeCoresOnly: {whole_cores}"))?;
        agent.start()?;
        let page = agent.get("/readyz")?;
        assert!(
            page.ends_with("\r\n\r\nok\n"),
            "{node} has a notice: {page}"
        );
    }
    CLUSTER.plane.devices(node)
}

fn attribute<'a>(device: &'a Value, name: &str) -> &'a Value {
    device["attributes"][name]
        .as_object()
        .and_then(|typed| typed.values().next())
        .unwrap_or(&Value::Null)
}

#[test]
fn the_api_server_accepts_every_shared_machine() -> Result<()> {
    for shared in shared_machines() {
        let (name, expected) = (&shared.name, &shared.expected);
        let devices = publish(name, "--root", &shared.root)?;

        // All CPUs of a known NUMA node are offered, but for one core.
        let machine = Machine::discover(&shared.root)?;
        let cpus = devices
            .iter()
            .filter_map(|device| device["capacity"]["cpu"]["value"].as_str());
        let offered: usize = cpus.map(|count| count.parse::<usize>().unwrap()).sum();
        let kept_core = machine.cpus.iter().find(|cpu| !cpu.isolated).unwrap().core;
        assert_eq!(
            offered,
            machine
                .cpus_where(|cpu| cpu.numa_node.is_some() && cpu.core != kept_core)
                .len(),
            "{name}"
        );

        if let Some(gpus) = expected["gpus"].as_array() {
            let published = devices
                .iter()
                .filter_map(|device| attribute(device, "resource.kubernetes.io/pciBusID").as_str());
            assert_eq!(
                published.collect::<BTreeSet<_>>(),
                gpus.iter().filter_map(|gpu| gpu["pci"].as_str()).collect(),
                "{name}"
            );
        }
    }
    Ok(())
}

#[test]
fn built_in_machines_are_accepted_and_marked_and_gpu_memory_is_not_ram() -> Result<()> {
    for name in Machine::built_in_names() {
        let devices = publish(name, "--machine", Path::new(name))?;
        assert!(
            !devices.is_empty()
                && devices
                    .iter()
                    .all(|device| attribute(device, "simulated") == true),
            "{name}"
        );
    }
    let gb200 = CLUSTER.plane.devices("gb200")?;
    let kinds: Vec<_> = gb200
        .iter()
        .map(|device| attribute(device, "kind"))
        .collect();
    assert_eq!(kinds, ["numa", "numa", "gpu", "gpu", "gpu", "gpu"]);
    Ok(())
}

#[test]
fn a_long_product_name_is_cut_and_accepted() -> Result<()> {
    let mut host = Host::new(&CLUSTER, "long-name")?;
    let name = format!("{}™®", "G".repeat(62));
    assert_eq!(name.len(), 67);
    let annotations =
        json!({"numaloom.dev/pci-address": "0000:81:00.0", "numaloom.dev/product-name": name});
    let device = json!({"name": "0", "annotations": annotations, "containerEdits": {"deviceNodes": [{"path": "/dev/gpu"}]}});
    host.write(
        "etc/cdi/gpu.json",
        json!({"cdiVersion": "0.6.0", "kind": "example.com/gpu", "devices": [device]}).to_string(),
    )?;
    host.agent.start()?;
    assert_eq!(
        attribute(&CLUSTER.plane.devices("long-name")?[2], "productName"),
        &json!("G".repeat(62))
    );
    Ok(())
}

#[test]
fn slices_that_are_deleted_or_edited_come_back() -> Result<()> {
    let mut host = Host::new(&CLUSTER, "wiped")?;
    // So long that only the watch can explain the repair.
    host.write("settings.yaml", "rescanSeconds: 3600")?;
    CLUSTER.plane.add_node("wiped", &[])?;
    host.agent.start()?;
    let all = [
        "numa-0 cpu=2 hugepages_2Mi=128Mi memory=8064Mi",
        "numa-1 cpu=4 hugepages_2Mi=128Mi memory=8064Mi",
        GPU,
    ];
    assert_eq!(offer("wiped")?, all);
    assert_eq!(
        CLUSTER.plane.slices("wiped")?[0]["metadata"]["ownerReferences"][0]["name"],
        "wiped"
    );

    CLUSTER.plane.kubectl(&[
        "delete",
        "resourceslice",
        "wiped-numaloom.dev-0",
        "--wait=false",
    ])?;
    wait_for_offer("wiped", &all)?;
    CLUSTER.plane.kubectl(&[
        "patch",
        "resourceslice",
        "wiped-numaloom.dev-0",
        "--type=merge",
        "-p",
        r#"{"spec": {"devices": []}}"#,
    ])?;
    wait_for_offer("wiped", &all)
}

#[test]
fn only_a_1_34_control_plane_gets_padding_unless_the_settings_say_otherwise() -> Result<()> {
    let is_1_34 = CLUSTER
        .plane
        .kubectl(&["get", "--raw=/version"])?
        .contains("\"v1.34.");
    let mut host = Host::new(&CLUSTER, "padded")?;
    for (setting, padded) in [("auto", is_1_34), ("never", false), ("always", true)] {
        host.write("settings.yaml", format!("slicePadding: {setting}"))?;
        host.agent.start()?;
        let devices = &CLUSTER.plane.slices("padded")?[0]["spec"]["devices"];
        assert_eq!(
            devices.as_array().unwrap().len(),
            if padded { 35 } else { 3 },
            "{setting}"
        );
    }
    Ok(())
}

/// Starts an agent whose NUMA node 1 spans two sockets, on a cluster where no other agent writes.
fn lone_agent(plane: ControlPlane) -> Result<(Cluster, Host)> {
    let cluster = Cluster::on(plane)?;
    cluster.plane.add_node("quiet", &[("cpu", "8")])?;
    let mut host = Host::new(&cluster, "quiet")?;
    for cpu in 4..8 {
        host.write(
            &format!("sys/devices/system/cpu/cpu{cpu}/topology/package_cpus_list"),
            format!("{}-{}", cpu & !1, cpu | 1),
        )?;
    }
    host.agent.start()?;
    Ok((cluster, host))
}

/// The agent's writes of slices and Events, after it was woken in every way and had time for three rescans.
fn writes_after_a_quiet_while(cluster: &Cluster) -> Result<[usize; 2]> {
    for object in ["node/quiet", "resourceslice/quiet-numaloom.dev-0"] {
        cluster.plane.kubectl(&["label", object, "touched=yes"])?;
    }
    // That nothing happens can only be seen by waiting.
    sleep(Duration::from_millis(3500));
    let count = |resource| {
        cluster.plane.count_writes(
            &format!("system:serviceaccount:{NAMESPACE}:numaloom-agent"),
            resource,
        )
    };
    Ok([count("resourceslices")?, count("events")?])
}

#[test]
fn nothing_is_written_while_nothing_changes_even_by_a_restart() -> Result<()> {
    let (cluster, mut host) = lone_agent(ControlPlane::start()?)?;
    let sockets: Vec<_> = cluster
        .plane
        .devices("quiet")?
        .iter()
        .map(|device| attribute(device, "socket").clone())
        .collect();
    assert_eq!(sockets, [json!(0), Value::Null, Value::Null]);
    host.agent.start()?;
    assert_eq!(writes_after_a_quiet_while(&cluster)?, [1, 0]);
    Ok(())
}

#[test]
fn fields_that_the_server_prunes_are_sent_once_and_reported() -> Result<()> {
    let (cluster, _host) = lone_agent(ControlPlane::start_without_gate("DRAConsumableCapacity")?)?;
    cluster
        .plane
        .wait_for_event("quiet", "turn on the DRAConsumableCapacity feature gate")?;
    assert_eq!(writes_after_a_quiet_while(&cluster)?, [1, 1]);
    Ok(())
}

#[test]
fn the_chart_grants_nothing_that_the_agent_does_not_use() -> Result<()> {
    let user = format!("--as=system:serviceaccount:{NAMESPACE}:numaloom-agent");
    let may = |what: &str| {
        CLUSTER
            .plane
            .kubectl(
                &[
                    &["auth", "can-i", &user][..],
                    &what.split(' ').collect::<Vec<_>>(),
                ]
                .concat(),
            )
            .is_ok()
    };
    assert!(may("get resourceclaims"));
    for what in [
        "get secrets",
        "list resourceclaims",
        "update resourceclaims",
        "patch nodes",
        "delete pods",
        "get nodes --subresource=proxy",
    ] {
        assert!(!may(what), "{what}");
    }
    Ok(())
}

#[test]
fn this_cluster_is_emulated_and_forcing_native_on_it_is_reported() -> Result<()> {
    let mut host = Host::new(&CLUSTER, "forced")?;
    host.agent.start()?;
    host.agent
        .wait_for_page("/metrics", r#"numaloom_accounting_mode{mode="emulated"} 1"#)?;
    assert!(
        host.agent
            .log()
            .contains("the kubelet does not declare DRANodeAllocatableResources")
    );

    host.write("settings.yaml", "accounting: {mode: native}")?;
    host.agent.start()?;
    CLUSTER
        .plane
        .wait_for_event("forced", "the API server drops nodeAllocatableResources")?;
    Ok(())
}
