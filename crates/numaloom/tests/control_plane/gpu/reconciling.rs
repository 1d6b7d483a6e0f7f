//! What the controller makes of requirements and class parameters.

use super::*;

fn wait_until_gone(get: &[&str]) -> Result<()> {
    wait_for(&format!("{get:?} to go"), PATIENCE, || {
        ensure!(
            plane()
                .kubectl(&[&["get", "--ignore-not-found"], get].concat())?
                .is_empty()
        );
        Ok(())
    })
}

#[test]
fn a_changed_requirement_replaces_its_template_and_leaves_a_bound_pod_alone() -> Result<()> {
    const NS: &str = "changes";
    plane().create_namespace(NS)?;
    create(
        [node(NS, NS)]
            .into_iter()
            .chain(slices(NS, &machine("dgx-h100"), &Policy::default())),
    )?;
    let (get, template) = (
        ["gpurequirements", "changing", "-n", NS],
        ["resourceclaimtemplate", "changing", "-n", NS],
    );
    // Each pod comes straight after the requirement, as in one `kubectl apply`.
    let run = |name: &str, count: usize| {
        let spec = json!({"count": count, "cpusPerGPU": 3});
        plane().apply(&format!(
            "{}\n{}",
            requirements(NS, "changing", spec),
            pod(NS, name, "changing", NS)
        ))?;
        plane().kubectl(&[
            "wait",
            "pod",
            name,
            "-n",
            NS,
            "--for=condition=PodScheduled",
            "--timeout=60s",
        ])?;
        let pod = plane().get_json(&["pod", name, "-n", NS])?;
        assert_eq!(
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"],
            (3 * count).to_string()
        );
        let name = pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
            .as_str()
            .context("no claim")?;
        let claim = plane().get_json(&["resourceclaim", name, "-n", NS])?;
        assert_eq!(
            each(&claim["status"]["allocation"]["devices"]["results"]).count(),
            2 * count
        );
        anyhow::Ok((name.to_owned(), claim))
    };
    let (first, claim) = run("first", 1)?;
    let owner = plane().get_json(&template)?["metadata"]["ownerReferences"][0].take();
    assert_eq!(
        (&owner["uid"], &owner["controller"]),
        (&plane().get_json(&get)?["metadata"]["uid"], &json!(true))
    );
    plane().wait_for_event("changing", "created the ResourceClaimTemplate")?;

    run("second", 2)?;
    plane().wait_for_event("changing", "has the new spec")?;
    assert_eq!(
        plane().get_json(&["resourceclaim", &first, "-n", NS])?,
        claim
    );

    plane().kubectl(&[&["delete"], &template[..]].concat())?;
    wait_for("the template to be back", PATIENCE, || {
        plane().get_json(&template)
    })?;

    // No schema can tell, and pods must not go on getting the old claim.
    plane()
        .apply(&requirements(NS, "changing", json!({"count": 1, "memory": "99E"})).to_string())?;
    assert!(wait_for_reason(plane(), &get, "Ready", "InvalidSpec")?.starts_with("spec.memory: "));
    wait_until_gone(&template)?;

    plane().apply(&requirements(NS, "changing", json!({"count": 1})).to_string())?;
    wait_for_reason(plane(), &get, "Ready", "UpToDate")?;
    plane().kubectl(&[&["delete"], &get[..]].concat())?;
    wait_until_gone(&template)
}

#[test]
fn what_is_not_its_own_is_never_written_and_a_refused_write_is_shown() -> Result<()> {
    const NS: &str = "strangers";
    plane().create_namespace(NS)?;
    let template = ["resourceclaimtemplate", "taken", "-n", NS];
    create([
        json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"namespace": NS, "name": "taken"}, "spec": {"spec": {}}}),
    ])?;
    let both = || {
        anyhow::Ok((
            plane().get_json(&template)?,
            plane().get_json(&["deviceclass", "isolated.numaloom.dev"])?,
        ))
    };
    let before = both()?;
    create([
        requirements(NS, "taken", json!({"count": 1})),
        parameters("isolated.numaloom.dev", json!({"vendor": "amd"})),
    ])?;
    let get = ["gpurequirements", "taken", "-n", NS];
    wait_for_reason(plane(), &get, "Ready", "NameTaken")?;
    wait_for_reason(
        plane(),
        &["gpuclassparameters", "isolated.numaloom.dev"],
        "Ready",
        "NameTaken",
    )?;
    plane().wait_for_event("taken", "is not this object's")?;
    assert_eq!(both()?, before);

    let limit = "count/resourceclaimtemplates.resource.k8s.io";
    plane().kubectl(&[
        "create",
        "quota",
        "none",
        "-n",
        NS,
        &format!("--hard={limit}=0"),
    ])?;
    wait_for("the quota to count", PATIENCE, || {
        ensure!(plane().get_json(&["quota", "none", "-n", NS])?["status"]["hard"][limit] == "0");
        Ok(())
    })?;
    plane().kubectl(&[&["delete"], &template[..]].concat())?;
    assert!(wait_for_reason(plane(), &get, "Ready", "WriteFailed")?.contains("quota"));
    plane().kubectl(&["delete", "quota", "none", "-n", NS])?;
    wait_for_reason(plane(), &get, "Ready", "UpToDate").map(drop)
}

#[test]
fn the_status_follows_classes_and_nodes_and_a_class_follows_its_parameters() -> Result<()> {
    const NS: &str = "statuses";
    plane().create_namespace(NS)?;
    create([requirements(
        NS,
        "rare",
        json!({"count": 4, "className": "rare", "cpusPerGPU": 36}),
    )])?;
    let says = |reason| {
        wait_for_reason(
            plane(),
            &["gpurequirements", "rare", "-n", NS],
            "Satisfiable",
            reason,
        )
    };
    assert_eq!(says("ClassNotFound")?, "there is no DeviceClass rare");
    plane().apply(&parameters("rare", json!({"product": "Rare"})).to_string())?;
    says("NoGPUs")?;

    let rare = |kind| {
        let mut machine = machine(kind);
        machine
            .gpus
            .iter_mut()
            .for_each(|gpu| gpu.product_name = Some("Rare".to_owned()));
        machine
    };
    create(slices("rare-small", &rare("gb200"), &Policy::default()))?;
    let why = "no node can serve 4 GPUs; the closest, rare-small, can give 3 of them cpu=36 from their own NUMA node";
    assert_eq!(says("HostResources")?, why);
    plane().wait_for_event("rare", why)?;
    create(slices("rare-large", &rare("dgx-h100"), &Policy::default()))?;
    says("Fits")?;

    let class = ["deviceclass", "rare"];
    let edit = r#"-p={"spec":{"selectors":[],"config":[{"opaque":{"driver":"numaloom.dev","parameters":{}}}]}}"#;
    let uid = plane().get_json(&class)?["metadata"]["uid"].take();
    let has_selectors = |count| {
        wait_for("the class's selectors", PATIENCE, || {
            let class = plane().get_json(&class)?;
            ensure!(
                each(&class["spec"]["selectors"]).count() == count,
                "{class}"
            );
            ensure!(
                class["spec"]["config"].is_array() && class["metadata"]["uid"] == uid,
                "{class}"
            );
            Ok(())
        })
    };
    plane().kubectl(&["patch", "deviceclass", "rare", "--type=merge", edit])?;
    has_selectors(2)?;
    plane()
        .apply(&parameters("rare", json!({"product": "Rare", "minMemory": "1Ti"})).to_string())?;
    has_selectors(3)?;
    says("NoGPUs")?;
    plane().kubectl(&["delete", "gpuclassparameters", "rare"])?;
    says("ClassNotFound").map(drop)
}

#[test]
fn only_the_leader_writes_each_thing_once_and_any_replica_charges_from_the_requirement()
-> Result<()> {
    let cluster = Cluster::on(ControlPlane::start()?)?;
    let plane = &cluster.plane;
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": NAMESPACE, "name": "numaloom-controller"},
        "spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600},
    });
    plane.apply(&lease.to_string())?;
    let mut controller = LocalController::serving(binary(), plane)?;
    let job = |name| requirements("default", name, json!({"count": 2, "cpusPerGPU": 5}));
    plane.apply(&format!(
        "{}\n{}",
        job("job"),
        pod("default", "early", "job", "none")
    ))?;
    assert_eq!(
        plane.get_json(&["pod", "early"])?["spec"]["containers"][0]["resources"]["requests"]["cpu"],
        "10"
    );
    let user = format!("system:serviceaccount:{NAMESPACE}:numaloom-controller");
    let writes = || {
        anyhow::Ok((
            plane.count_writes(&user, "resourceclaimtemplates")?,
            plane.count_writes(&user, "gpurequirements")?,
        ))
    };
    assert_eq!(writes()?, (0, 0));

    plane.kubectl(&["delete", "lease", "numaloom-controller", "-n", NAMESPACE])?;
    wait_for_reason(plane, &["gpurequirements", "job"], "Ready", "UpToDate")?;
    // A new leader finds nothing to do about it. The second one shows that it has looked.
    controller.terminate()?;
    controller.start()?;
    plane.apply(&job("later").to_string())?;
    wait_for_reason(plane, &["gpurequirements", "later"], "Ready", "UpToDate")?;
    assert_eq!(writes()?, (2, 2));
    Ok(())
}
