//! The exporter, alone and in the agent, under the schedulers' own CRDs.

use std::fs;
use std::io::Write;
use std::process::Command;

use numaloom_kubelet::{ClaimRef, KubeletClient};
use numaloom_testbed::{LocalExporter, shared_data, shared_machines};

use super::host::Host;
use super::*;

const BINARY: &str = env!("CARGO_BIN_EXE_numaloom");

/// A cluster with both CRDs, whose agents may publish under them.
static EXPORTING: LazyLock<Option<Cluster>> = LazyLock::new(|| {
    shared_data()?;
    let plane = ControlPlane::start().unwrap();
    let export = json!({"numatopology": true, "nodeResourceTopology": true});
    let values = json!({"nodeSelector": {"none": "none"}, "settings": {"export": export}});
    plane.install_chart(&values).unwrap();
    install_crd(&plane, "numatopology-v1.16").unwrap();
    install_crd(&plane, "noderesourcetopology").unwrap();
    let agent_kubeconfig = plane
        .service_account_kubeconfig(NAMESPACE, "numaloom-agent")
        .unwrap();
    Some(Cluster {
        plane,
        agent_kubeconfig,
    })
});

fn install_crd(plane: &ControlPlane, name: &str) -> Result<()> {
    let file = shared_data().unwrap().join(format!("crds/{name}.yaml"));
    plane.apply(&fs::read_to_string(&file)?)?;
    wait_for("the CRD to be served", PATIENCE, || {
        plane
            .kubectl(&["get", name.split('-').next().unwrap()])
            .map(drop)
    })
}

/// Its period is an hour, so whatever it notices has woken it.
fn exporter(kubeconfig: &Path, node: &str) -> Result<LocalExporter> {
    let mut exporter = LocalExporter::new(Path::new(BINARY), kubeconfig, node, 16)?;
    exporter.flag("--check-period", "1h");
    Ok(exporter)
}

fn wait_until(
    plane: &ControlPlane,
    kind: &str,
    node: &str,
    pointer: &str,
    value: Value,
) -> Result<Value> {
    wait_for(&format!("{pointer} to be {value}"), PATIENCE, || {
        let object = plane.get_json(&[kind, node])?;
        ensure!(object.pointer(pointer) == Some(&value), "{object}");
        Ok(object)
    })
}

fn wait_for_free(plane: &ControlPlane, node: &str, cpus: &str) -> Result<Value> {
    wait_until(
        plane,
        "numatopology",
        node,
        "/spec/numares/cpu/allocatable",
        cpus.into(),
    )
}

/// Returns once the exporter has read its files twice more.
fn break_and_mend(exporter: &LocalExporter) -> Result<()> {
    let state = "kubelet/cpu_manager_state";
    let whole = fs::read_to_string(exporter.path(state))?;
    exporter.write(state, &whole[..whole.len() / 2])?;
    exporter.wait_for_page("/readyz", "kubelet/cpu_manager_state: EOF")?;
    exporter.write(state, &whole)?;
    exporter.wait_until_ready()
}

#[test]
fn each_crd_is_waited_for_and_takes_every_machine_with_no_idle_writes() -> Result<()> {
    if shared_data().is_none() {
        return Ok(());
    }
    let plane = ControlPlane::start()?;
    plane.install_chart(
        &json!({"exportOnly": {"enabled": true}, "nodeSelector": {"none": "none"}}),
    )?;
    let manifest = plane.helm(&["get", "manifest", "numaloom", "-n", NAMESPACE])?;
    let mut kinds = Vec::from_iter(
        manifest
            .lines()
            .filter_map(|line| line.strip_prefix("kind: ")),
    );
    kinds.sort_unstable();
    assert_eq!(
        kinds,
        [
            "ClusterRole",
            "ClusterRoleBinding",
            "DaemonSet",
            "ServiceAccount"
        ]
    );
    assert_eq!(plane.kubectl(&["get", "crds", "-o", "name"])?, "");

    plane.add_node("alone", &[])?;
    let kubeconfig = plane.service_account_kubeconfig(NAMESPACE, "numaloom-export")?;
    let user = format!("system:serviceaccount:{NAMESPACE}:numaloom-export");
    let writes = || plane.count_writes(&user, "numatopologies");
    let mut exporter = exporter(&kubeconfig, "alone")?;
    exporter.pin(&[("a", 2)])?;
    exporter.flag("--check-period", "50ms").spawn()?;
    exporter.wait_for_page("/readyz", "the cluster has no CRD for Numatopology")?;

    // This one prunes `podAllocations`.
    install_crd(&plane, "numatopology-v1.15")?;
    exporter.wait_until_ready()?;
    assert_eq!(exporter.log().matches("no CRD").count(), 1);
    let object = wait_for_free(&plane, "alone", "0-1,3-15")?;
    assert_eq!(object["spec"].get("podAllocations"), None);
    assert_eq!(
        object["spec"]["cpuDetail"]["5"],
        json!({"numa": 0, "socket": 1, "core": 4})
    );
    // A label is no difference, but has the object read and compared again.
    plane.kubectl(&["label", "numatopology", "alone", "team=hpc"])?;
    break_and_mend(&exporter)?;
    stores_every_machine(&plane, Some("podAllocations"))?;
    assert_eq!(writes()?, 1);

    install_crd(&plane, "numatopology-v1.16")?;
    install_crd(&plane, "noderesourcetopology")?;
    wait_for("the new schema to apply", PATIENCE, || {
        stores_every_machine(&plane, None)
    })?;
    exporter.pin(&[("b", 3)])?;
    let object = wait_until(
        &plane,
        "numatopology",
        "alone",
        "/spec/podAllocations/0/uid",
        "b".into(),
    )?;
    assert_eq!(object["metadata"]["labels"]["team"], "hpc");
    assert_eq!(writes()?, 2);
    Ok(())
}

/// Checks that the API server keeps all but `pruned` of each machine's Numatopology. Where nothing is to be pruned,
/// the same goes for its NodeResourceTopology.
fn stores_every_machine(plane: &ControlPlane, pruned: Option<&str>) -> Result<()> {
    let kubelet = shared_data().unwrap().join("kubelet");
    let mut objects = Vec::new();
    for machine in shared_machines() {
        let output = Command::new(BINARY)
            .args([
                "export",
                "--dry-run",
                "-o=json",
                "--enable-pod-resource=false",
                "--node-resource-topology",
            ])
            .args(["--node-name", &machine.name, "--root"])
            .arg(&machine.root)
            .arg("--kubelet-conf")
            .arg(kubelet.join("config/openshift-performance-profile/kubelet.conf"))
            .arg("--cpu-manager-state")
            .arg(kubelet.join("state/cpu-v2-two-pods.json"))
            .output()?;
        assert!(output.status.success(), "{}: {output:?}", machine.name);
        let list: Value = serde_json::from_slice(&output.stdout)?;
        let wanted = if pruned.is_some() { 1 } else { 2 };
        objects.extend_from_slice(&list["items"].as_array().unwrap()[..wanted]);
    }
    assert!(objects.len() >= 35);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let create = [
        "create",
        "--dry-run=server",
        "--validate=false",
        "-o=json",
        "-f=-",
    ];
    let answers = plane.kubectl_with_input(&create, &list.to_string())?;
    let answers = serde_json::Deserializer::from_str(&answers).into_iter::<Value>();
    let answers = answers.collect::<Result<Vec<_>, _>>()?;
    assert_eq!(answers.len(), objects.len());
    for (mut sent, mut kept) in objects.into_iter().zip(answers) {
        if let Some(field) = pruned {
            sent["spec"].as_object_mut().unwrap().remove(field).unwrap();
        }
        kept["metadata"] = json!({"name": kept["metadata"]["name"]});
        ensure!(sent == kept, "{sent} became {kept}");
    }
    Ok(())
}

#[test]
fn changes_wake_it_and_broken_files_leave_the_object_alone() -> Result<()> {
    let Some(cluster @ Cluster { plane, .. }) = &*EXPORTING else {
        return Ok(());
    };
    let mut exporter = exporter(&cluster.agent_kubeconfig, "woken")?;
    exporter.pin(&[("first", 2)])?;
    exporter.start()?;
    let before = wait_for_free(plane, "woken", "0-1,3-15")?;
    assert_eq!(before["spec"]["resReserved"], json!({"cpu": "500m"}));

    break_and_mend(&exporter)?;
    // Cut short, and still valid.
    let config = exporter.path("kubelet/config.yaml");
    let whole = fs::read_to_string(&config)?;
    let (header, rest) = whole.split_at(whole.find("cpuManagerPolicy").unwrap());
    exporter.write("kubelet/config.yaml", header)?;
    exporter.wait_for_page(
        "/readyz",
        "config.yaml no longer sets the static CPU policy",
    )?;
    exporter.write("kubelet/config.yaml", &format!("{header}{rest}"))?;
    exporter.wait_until_ready()?;
    assert_eq!(plane.get_json(&["numatopology", "woken"])?, before);

    // Each pod starts as the one before it ends, and on its CPU or the next.
    for step in 0..100 {
        exporter.pin(&[(&format!("pod-{step}"), 4 + step / 2 % 8)])?;
    }
    let last = wait_until(
        plane,
        "numatopology",
        "woken",
        "/spec/podAllocations/0/uid",
        "pod-99".into(),
    )?;
    assert_eq!(last["spec"]["numares"]["cpu"]["allocatable"], "0-4,6-15");
    // The same CPUs are free, and only the pod differs.
    exporter.pin(&[("next", 5)])?;
    wait_until(
        plane,
        "numatopology",
        "woken",
        "/spec/podAllocations/0/uid",
        "next".into(),
    )?;

    exporter.configure(
        "conf.d/50-cpu.conf",
        "reservedSystemCPUs: 0,8\ntopologyManagerPolicy: restricted",
    )?;
    let spec = wait_for_free(plane, "woken", "1-4,6-7,9-15")?["spec"].take();
    assert_eq!(spec["policies"]["TopologyManagerPolicy"], "restricted");
    assert_eq!(spec["resReserved"], json!({"cpu": "0"}));
    Ok(())
}

#[test]
fn a_file_is_not_read_while_its_writer_has_it_open() -> Result<()> {
    let Some(cluster @ Cluster { plane, .. }) = &*EXPORTING else {
        return Ok(());
    };
    let mut exporter = exporter(&cluster.agent_kubeconfig, "slow")?;
    exporter.configure("conf.d/50-cpu.conf", "reservedSystemCPUs: 0-11")?;
    exporter.flag("--check-period", "100ms").start()?;
    let before = wait_for_free(plane, "slow", "12-15")?;

    let mut file = fs::File::create(exporter.path("kubelet/conf.d/50-cpu.conf"))?;
    write!(file, "{}reservedSystemCPUs: 0-1", host::KUBELET_HEADER)?;
    exporter.wait_for_page("/readyz", "50-cpu.conf\" is being written")?;
    assert_eq!(plane.get_json(&["numatopology", "slow"])?, before);
    writeln!(file, "2")?;
    drop(file);
    wait_for_free(plane, "slow", "13-15").map(drop)
}

#[test]
fn the_object_is_restored_and_goes_with_its_node() -> Result<()> {
    let Some(cluster @ Cluster { plane, .. }) = &*EXPORTING else {
        return Ok(());
    };
    let owned_by_the_node = || {
        let uid = plane.get_json(&["node", "owned"])?["metadata"]["uid"].take();
        wait_until(
            plane,
            "numatopology",
            "owned",
            "/metadata/ownerReferences/0/uid",
            uid,
        )
    };
    plane.add_node("owned", &[])?;
    let mut exporter = exporter(&cluster.agent_kubeconfig, "owned")?;
    exporter.start()?;
    owned_by_the_node()?;

    let edit = json!({"spec": {"numares": {"cpu": {"allocatable": "7"}}}}).to_string();
    plane.kubectl(&[
        "patch",
        "numatopology",
        "owned",
        "--type=merge",
        "-p",
        &edit,
    ])?;
    wait_for_free(plane, "owned", "0-15")?;
    plane.kubectl(&["delete", "numatopology", "owned", "--wait=false"])?;
    owned_by_the_node()?;

    // The garbage collector may take half a minute to learn of a new CRD.
    plane.kubectl(&["delete", "node", "owned"])?;
    plane.kubectl(&[
        "delete",
        "numatopology",
        "owned",
        "--wait=false",
        "--ignore-not-found",
    ])?;
    exporter.wait_for_page("/readyz", "the Node owned is gone")?;
    assert!(plane.get_json(&["numatopology", "owned"]).is_err());
    plane.add_node("owned", &[])?;
    owned_by_the_node()?;
    assert!(exporter.terminate()?.success());
    Ok(())
}

#[test]
fn it_takes_over_from_volcanos_exporter_under_a_role_that_cannot_read_nodes() -> Result<()> {
    let Some(Cluster { plane, .. }) = &*EXPORTING else {
        return Ok(());
    };
    plane.add_node("taken-over", &[])?;
    plane.kubectl(&["create", "serviceaccount", "volcano"])?;
    let verbs = "--verb=list,watch,create,update";
    plane.kubectl(&[
        "create",
        "clusterrole",
        "volcano",
        verbs,
        "--resource=numatopologies",
    ])?;
    let subject = "--serviceaccount=default:volcano";
    plane.kubectl(&[
        "create",
        "clusterrolebinding",
        "volcano",
        "--clusterrole=volcano",
        subject,
    ])?;
    let old = json!({
        "apiVersion": "nodeinfo.volcano.sh/v1alpha1",
        "kind": "Numatopology",
        "metadata": {"name": "taken-over", "annotations": {"timestamp": "1"}},
        "spec": {"cpuDetail": {"99": {}}},
    });
    plane.apply(&old.to_string())?;

    // The kubeconfig has the credentials, and `--master` the only address that works.
    let config = plane.service_account_kubeconfig("default", "volcano")?;
    let server = plane.kubectl(&[
        "config",
        "view",
        "-o=jsonpath={.clusters[0].cluster.server}",
    ])?;
    let misaddressed = config.with_file_name("misaddressed");
    let text = fs::read_to_string(config)?;
    ensure!(text.contains(&server));
    fs::write(&misaddressed, text.replace(&server, "no address"))?;
    let mut exporter = exporter(&misaddressed, "taken-over")?;
    exporter
        .flag("--master", server)
        .switch("-v=4")
        .switch("2>&1")
        .start()?;

    let object = wait_for_free(plane, "taken-over", "0-15")?;
    assert_eq!(object["spec"]["cpuDetail"].get("99"), None);
    assert_eq!(object["metadata"]["annotations"]["timestamp"], "1");
    exporter
        .wait_for_page("/readyz", "TopologyUnowned")
        .map(drop)
}

#[test]
fn the_agent_publishes_the_kubelets_flags_and_what_claims_hold() -> Result<()> {
    let Some(cluster @ Cluster { plane, .. }) = &*EXPORTING else {
        return Ok(());
    };
    plane.add_node("inside", &[("cpu", "8"), ("memory", "16Gi")])?;
    let mut host = Host::new(cluster, "inside")?;
    let settings = "rescanSeconds: 1\nexport: {numatopology: true, nodeResourceTopology: true}";
    host.write("settings.yaml", settings)?;
    host.run_kubelet(&["--topology-manager-policy=best-effort"])?;
    host.agent.start()?;
    let object = wait_for_free(plane, "inside", "0-7")?;
    assert_eq!(
        object["spec"]["policies"]["TopologyManagerPolicy"],
        "best-effort"
    );
    host.run_kubelet(&["--reserved-cpus=0-1"])?;
    wait_for_free(plane, "inside", "2-7")?;

    let cpus =
        json!({"deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": "4"}}});
    let requests = json!([
        {"name": "cpus", "exactly": cpus},
        {"name": "gpu", "exactly": {"deviceClassName": "gpu.numaloom.dev"}},
    ]);
    let container =
        json!({"name": "main", "image": "none", "resources": {"claims": [{"name": "all"}]}});
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
        {
            "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "held"},
            "spec": {"devices": {"requests": requests}},
        },
        {
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "holder"},
            "spec": {"containers": [container], "resourceClaims": [{"name": "all", "resourceClaimName": "held"}]},
        },
    ]});
    plane.apply(&objects.to_string())?;
    wait_until(plane, "pod", "holder", "/spec/nodeName", "inside".into())?;
    let uid = plane.get_json(&["resourceclaim", "held"])?["metadata"]["uid"].take();
    let claims = [ClaimRef::new("default", "held", uid.as_str().unwrap())];
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let kubelet = runtime.block_on(KubeletClient::register(
        &host.agent.path("kubelet"),
        "numaloom.dev",
    ))?;
    runtime
        .block_on(kubelet.prepare(&claims))?
        .remove(0)
        .unwrap();

    let pod = wait_for_free(plane, "inside", "2-3")?["spec"]["podAllocations"][0].take();
    assert_eq!(pod["name"], "holder");
    assert_eq!(pod["containerAllocations"][0]["allocations"]["cpu"], "4-7");
    let gpus =
        json!({"name": "numaloom.dev/gpu", "capacity": "1", "allocatable": "1", "available": "0"});
    wait_until(
        plane,
        "noderesourcetopology",
        "inside",
        "/zones/1/resources/3",
        gpus,
    )?;
    runtime
        .block_on(kubelet.unprepare(&claims))?
        .remove(0)
        .unwrap();
    wait_for_free(plane, "inside", "2-7").map(drop)
}
