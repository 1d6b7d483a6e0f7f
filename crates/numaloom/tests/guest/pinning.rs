//! What pods get.

use super::*;

const ALLOWED: &str = "grep -E '^(Cpus|Mems)_allowed_list' /proc/self/status | cut -f2 | xargs";

/// Reads back all that `examples/aligned-pod.yaml` claims, from the pod's cgroup and from inside it.
fn assert_aligned(node: &Node, pod: &str, numa_node: u32, cpus: &str, gpu: &str) -> Result<()> {
    let cgroup = node.cgroup(pod, "main")?;
    assert_eq!(cgroup.read("cpuset.cpus.effective")?, cpus);
    assert_eq!(cgroup.read("cpuset.mems.effective")?, numa_node.to_string());
    assert_eq!(cgroup.read("memory.max")?, (272 << 20).to_string());
    assert_eq!(cgroup.read("hugetlb.2MB.max")?, (16 << 20).to_string());
    assert_eq!(cgroup.read("cpu.max")?, "max 100000");

    let script = format!(
        "{ALLOWED}; cat /sys/fs/cgroup/memory.max; echo $NUMALOOM_CPUS $NUMALOOM_NUMA_NODES $NUMALOOM_GPU_CPUS
         echo /dev/testgpu*; head -c 4 /dev/testgpu{numa_node} | wc -c
         fallocate -l 16M /hugepages/claimed && echo took the claimed pages
         fallocate -l 2M /hugepages/more 2>/dev/null || echo and no more"
    );
    let expected = format!(
        "{cpus} {numa_node}\n{}\n{cpus} {numa_node} {gpu}={cpus}\n/dev/testgpu{numa_node}\n4\ntook the claimed pages\nand no more",
        272 << 20
    );
    assert_eq!(node.exec(pod, "main", &script)?, expected);
    let pages = cgroup.read("hugetlb.2MB.numa_stat")?;
    assert!(
        pages.contains(&format!("N{numa_node}={}", 16 << 20)),
        "{pages}"
    );
    Ok(())
}

#[test]
fn two_aligned_pods_get_a_numa_node_each_and_an_ordinary_pod_makes_room() -> Result<()> {
    let node = Node::take()?;
    let ordinary = node.ordinary()?;

    node.start_aligned_pod("aligned")?;
    assert_eq!(ordinary.read("cpuset.cpus.effective")?, "0-1,4-7");
    assert_aligned(&node, "aligned", 0, "2-3", "0000:41:00.0")?;

    node.start_aligned_pod("second")?;
    assert_aligned(&node, "second", 1, "4-5", "0000:81:00.0")?;
    assert_eq!(
        node.exec(
            "ordinary",
            "main",
            &format!("{ALLOWED}; echo /dev/testgpu*")
        )?,
        "0-1,6-7 0-1\n/dev/testgpu*"
    );

    // A claim ends after its pod's last container, and no other container starts or stops here.
    node.delete("aligned")?;
    ordinary.wait_for("cpuset.cpus.effective", "0-3,6-7")?;
    node.delete("second")?;
    ordinary.wait_for("cpuset.cpus.effective", ALL_CPUS)?;
    assert_eq!(node.exec("ordinary", "main", ALLOWED)?, "0-7 0-1");
    assert_eq!(
        node.guest
            .run("find /var/run/cdi/ /var/lib/numaloom -type f")?,
        ""
    );
    Ok(())
}

#[test]
fn the_containers_that_name_a_claim_get_it_unthrottled_and_the_others_do_not() -> Result<()> {
    let node = Node::take()?;
    node.apply(&claim(
        "shared-inside",
        json!({"cpu": "2", "memory": "64Mi", "hugepages_2Mi": "4Mi"}),
    ))?;
    let mut pod = pod("three", Some("shared-inside"));
    let resources =
        json!({"claims": [{"name": "claim"}], "limits": {"cpu": "500m", "memory": "64Mi"}});
    let (mut init, mut sidecar) = (container("init"), container("sidecar"));
    init["command"] = json!(["sh", "-c", ALLOWED]);
    init["resources"] = resources.clone();
    sidecar["resources"] = json!({"limits": {"cpu": "300m"}});
    pod["spec"]["initContainers"] = json!([init]);
    pod["spec"]["containers"][0]["resources"] = resources;
    pod["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(sidecar);
    node.run(&pod)?;

    assert_eq!(
        node.plane.kubectl(&["logs", "three", "-c", "init"])?.trim(),
        "4-5 1"
    );
    let (main, sidecar) = (
        node.cgroup("three", "main")?,
        node.cgroup("three", "sidecar")?,
    );
    assert_eq!(
        [main.read("cpuset.cpus")?, main.read("hugetlb.2MB.max")?],
        ["4-5", "4194304"]
    );
    assert_eq!(
        [
            sidecar.read("cpuset.cpus")?,
            sidecar.read("cpuset.mems")?,
            sidecar.read("cpu.max")?
        ],
        ["0-3,6-7", "", "30000 100000"]
    );

    main.wait_for("../cpu.max", "max 100000")?;
    let throttled = |file| {
        Ok::<_, anyhow::Error>(
            main.read(file)?
                .lines()
                .find(|line| line.starts_with("nr_throttled"))
                .map(str::to_owned),
        )
    };
    let before = throttled("../cpu.stat")?;
    node.exec(
        "three",
        "main",
        "timeout 3 yes >/dev/null & timeout 3 yes >/dev/null; wait",
    )?;
    assert_eq!(throttled("cpu.stat")?.as_deref(), Some("nr_throttled 0"));
    assert_eq!(
        throttled("../cpu.stat")?,
        before,
        "the pod's own quota throttled it"
    );
    Ok(())
}

#[test]
fn a_claim_can_spread_its_cpus_and_use_the_shared_pool_too() -> Result<()> {
    let node = Node::take()?;
    node.plane.apply(&node.example("spread-cpus.yaml")?)?;
    node.wait_for_pod("spread")?;
    assert_eq!(
        node.exec("spread", "main", &format!("echo $NUMALOOM_CPUS; {ALLOWED}"))?,
        "4,6\n0-7 0-1"
    );
    assert_eq!(node.ordinary()?.read("cpuset.cpus")?, "0-3,5,7");
    Ok(())
}

#[test]
fn a_pod_that_copies_our_variables_and_annotations_gains_nothing() -> Result<()> {
    let node = Node::take()?;
    let mut genuine = claim("genuine", json!({"cpu": "2", "memory": "64Mi"}));
    let gpu = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.numaloom.dev"}});
    genuine["spec"]["devices"]["requests"]
        .as_array_mut()
        .unwrap()
        .push(gpu);
    node.apply(&genuine)?;
    let mut owner = pod("owner", Some("genuine"));
    owner["spec"]["containers"][0]["env"] = json!([{"name": "NUMALOOM_CPUS", "value": "0-7"}]);
    node.run(&owner)?;
    assert_eq!(
        node.exec(
            "owner",
            "main",
            &format!("echo $NUMALOOM_CPUS /dev/testgpu*; {ALLOWED}")
        )?,
        "4-5 /dev/testgpu0\n4-5 1"
    );

    let uid = |kind: &str, name: &str| {
        node.plane
            .kubectl(&["get", kind, name, "-o=jsonpath={.metadata.uid}"])
    };
    let (pod_uid, claim_uid) = (uid("pod", "owner")?, uid("resourceclaim", "genuine")?);
    let mut forger = pod("forger", None);
    let identity = json!({"io.kubernetes.pod.uid": pod_uid, "io.kubernetes.pod.name": "owner"});
    forger["metadata"]["labels"] = identity.clone();
    forger["metadata"]["annotations"] = identity;
    forger["metadata"]["annotations"]["cdi.k8s.io/numaloom"] = json!(format!(
        "numaloom.dev/claim={claim_uid}-1,example.com/gpu=gpu0"
    ));
    let main = &mut forger["spec"]["containers"][0];
    main["env"] = json!([{"name": "NUMALOOM_CPUS", "value": "4-5"}, {"name": "NUMALOOM_NUMA_NODES", "value": "1"}]);
    main["resources"] = json!({"limits": {"cpu": "500m"}});
    node.run(&forger)?;

    assert_eq!(
        node.exec("forger", "main", "echo /dev/testgpu*")?,
        "/dev/testgpu*"
    );
    let cgroup = node.cgroup("forger", "main")?;
    assert_eq!(
        [
            cgroup.read("cpuset.cpus")?,
            cgroup.read("cpuset.mems")?,
            cgroup.read("cpu.max")?
        ],
        ["0-3,6-7", "", "50000 100000"]
    );
    Ok(())
}
