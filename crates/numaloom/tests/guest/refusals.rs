//! Pods that must not start, and what they are told.

use super::*;

#[test]
fn a_claim_whose_hugepages_an_ordinary_pod_took_is_refused_at_prepare() -> Result<()> {
    let node = Node::take()?;
    let mut hog = pod("hog", None);
    hog["spec"]["volumes"] = json!([{"name": "pages", "emptyDir": {"medium": "HugePages"}}]);
    hog["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "pages", "mountPath": "/pages"}]);
    hog["spec"]["containers"][0]["resources"] =
        json!({"limits": {"memory": "64Mi", "hugepages-2Mi": "120Mi"}});
    node.run(&hog)?;
    // The kernel takes pages from the NUMA node that a process runs on.
    node.exec("hog", "main", "taskset -c 7 fallocate -l 120M /pages/all")?;

    node.apply(&claim(
        "pages",
        json!({"cpu": "2", "hugepages_2Mi": "16Mi"}),
    ))?;
    node.apply(&pod("late", Some("pages")))?;
    node.plane.wait_for_event(
        "late",
        "NUMA node 1 has 8 MiB of 2 MiB hugepages free, and the claim needs 16 MiB",
    )?;
    assert_eq!(
        node.guest
            .run("find /var/run/cdi/ /var/lib/numaloom -type f")?,
        ""
    );
    node.ordinary()?.wait_for("cpuset.cpus.effective", ALL_CPUS)
}

#[test]
fn a_second_pod_on_a_claim_is_refused_until_the_first_has_gone() -> Result<()> {
    let node = Node::take()?;
    node.apply(&claim("standing", json!({"cpu": "2"})))?;
    node.run(&pod("first", Some("standing")))?;
    node.apply(&pod("next", Some("standing")))?;
    node.plane.wait_for_event(
        "next",
        "claim default/standing holds its CPUs and memory for pod first",
    )?;

    node.delete("first")?;
    node.wait_for_pod("next")?;
    assert_eq!(node.cgroup("next", "main")?.read("cpuset.cpus")?, "4-5");
    Ok(())
}
