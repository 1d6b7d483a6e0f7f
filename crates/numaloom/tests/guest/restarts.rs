//! The kubelet, the runtime and the agent restart under a pinned pod.

use std::time::Duration;

use anyhow::ensure;
use numaloom_testbed::wait_for;

use super::*;

const DROP_IN: &str = "/etc/kubernetes/kubelet.conf.d/50-reserved.conf";

/// Waits until the NUMA devices offer `expected`, as CPUs/step.
fn wait_for_cpus(node: &Node, expected: &str) -> Result<()> {
    wait_for("the offered CPUs", Duration::from_secs(120), || {
        let devices = node.plane.devices(node.guest.node_name())?;
        let offer = |cpu: &Value| {
            Some(format!(
                "{}/{}",
                cpu["value"].as_str()?,
                cpu["requestPolicy"]["validRange"]["step"].as_str()?
            ))
        };
        let offered: Vec<_> = devices
            .iter()
            .filter_map(|device| offer(&device["capacity"]["cpu"]))
            .collect();
        ensure!(offered.join(" ") == expected, "{offered:?}");
        Ok(())
    })
}

#[test]
fn new_settings_are_published_and_a_pinned_pod_keeps_its_cpus_through_restarts() -> Result<()> {
    let node = Node::take()?;
    wait_for_cpus(&node, "2/1 4/1")?;
    assert_eq!(
        FIRST_NOTICES.get().unwrap(),
        "",
        "the kubelet's settings and the Node agree"
    );
    node.apply(&claim("lasting", json!({"cpu": "2", "memory": "64Mi"})))?;
    node.run(&pod("lasting", Some("lasting")))?;
    let (pinned, ordinary) = (node.cgroup("lasting", "main")?, node.ordinary()?);

    // A kubelet deletes its node's slices when it starts.
    let slice_uid = || {
        Ok::<_, anyhow::Error>(
            node.plane
                .slices(node.guest.node_name())?
                .first()
                .map(|slice| slice["metadata"]["uid"].clone()),
        )
    };
    let before = slice_uid()?;
    let reserved = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nreservedSystemCPUs: 0-1,7\n";
    node.guest
        .run_with_input(&format!("cat > {DROP_IN}"), reserved.as_bytes())?;
    node.guest.restart_kubelet()?;
    wait_for("a new slice", Duration::from_secs(120), || {
        let now = slice_uid()?;
        ensure!(now.is_some() && now != before, "its UID is {now:?}");
        Ok(())
    })?;
    wait_for_cpus(&node, "2/1 3/1")?;

    // With the drop-in gone, only the running kubelet still knows of CPU 7. New values replace the agent's pod.
    node.guest.run(&format!("rm {DROP_IN}"))?;
    let settings = json!({"wholeCoresOnly": true, "kubelet": {"source": "configz"}});
    node.configure(&json!({"nodeGroups": [{"name": "tuned", "nodeSelector": {"kubernetes.io/hostname": "guest"}, "settings": settings}]}))?;
    wait_for_cpus(&node, "2/2 2/2")?;

    node.guest.restart_containerd()?;
    node.guest.restart_kubelet()?;
    wait_for_cpus(&node, "2/2 4/2")?;
    node.configure(&json!({}))?;
    node.run(&pod("afterwards", None))?;
    assert_eq!(
        node.cgroup("afterwards", "main")?.read("cpuset.cpus")?,
        "0-3,6-7"
    );
    assert_eq!(
        [
            pinned.read("cpuset.cpus")?,
            pinned.read("cpuset.mems")?,
            ordinary.read("cpuset.cpus")?
        ],
        ["4-5", "1", "0-3,6-7"]
    );

    node.delete("lasting")?;
    ordinary.wait_for("cpuset.cpus.effective", ALL_CPUS)
}
