//! An export-only release beside the agent, under a kubelet that pins CPUs and memory itself.

use std::time::Duration;

use anyhow::ensure;
use numaloom_testbed::{NAMESPACE, shared_data, wait_for};

use super::*;

const PATIENCE: Duration = Duration::from_secs(180);
const DROP_IN: &str = "/etc/kubernetes/kubelet.conf.d/90-static.conf";
const STATIC: &str = "\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cpuManagerPolicy: static
cpuManagerReconcilePeriod: 2s
memoryManagerPolicy: Static
topologyManagerPolicy: single-numa-node
reservedSystemCPUs: 0-2
reservedMemory: [{numaNode: 0, limits: {memory: 356Mi}}]
";

/// Puts the node back as the other tests expect it, even after a failure.
struct Restore<'a>(&'a Node);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        let node = self.0;
        let steps = [
            node.plane
                .helm(&["uninstall", "topology", "-n", NAMESPACE])
                .map(drop),
            switch_policies(node, &format!("rm -f {DROP_IN}"), ""),
            wait_for("the agent to offer CPUs again", PATIENCE, || {
                let devices = node.plane.devices(node.guest.node_name())?;
                let cpus = devices
                    .iter()
                    .filter_map(|device| device["capacity"]["cpu"]["value"].as_str());
                ensure!(cpus.eq(["2", "4"]), "{devices:?}");
                Ok(())
            }),
        ];
        if !std::thread::panicking() {
            steps.into_iter().for_each(Result::unwrap);
        }
    }
}

/// The kubelet refuses to start with the state of another policy.
fn switch_policies(node: &Node, edit: &str, input: &str) -> Result<()> {
    let states = "/var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state";
    let command = format!("systemctl stop kubelet && {edit} && rm -f {states}");
    node.guest.run_with_input(&command, input.as_bytes())?;
    node.guest.restart_kubelet()
}

fn wait_for_free(node: &Node, policy: &str, cpus: &str) -> Result<Value> {
    let found = wait_for(&format!("CPUs {cpus} to be free"), PATIENCE, || {
        let spec = node.plane.get_json(&["numatopology", "guest"])?["spec"].take();
        let free = &spec["numares"]["cpu"]["allocatable"];
        ensure!(
            spec["policies"]["CPUManagerPolicy"] == policy && free == cpus,
            "{spec}"
        );
        Ok(spec)
    });
    found.map_err(|error| error.context(node.guest.recent_logs()))
}

/// Waits until NUMA node 1 has these amounts available.
fn wait_for_zone(node: &Node, cpus: &str, hugepages: &str) -> Result<()> {
    wait_for("the zone's amounts", PATIENCE, || {
        let object = node.plane.get_json(&["noderesourcetopology", "guest"])?;
        let resources = &object["zones"][1]["resources"];
        let available = [0, 1].map(|index| &resources[index]["available"]);
        ensure!(available == [cpus, hugepages], "{resources}");
        Ok(())
    })
}

#[test]
fn a_guaranteed_pods_cpus_leave_the_free_set_and_return() -> Result<()> {
    let Some(shared) = shared_data() else {
        return Ok(());
    };
    let node = Node::take()?;
    for crd in ["numatopology-v1.16", "noderesourcetopology"] {
        node.plane.apply(&std::fs::read_to_string(
            shared.join(format!("crds/{crd}.yaml")),
        )?)?;
    }
    let _restore = Restore(&node);
    let values = json!({
        "exportOnly": {"enabled": true},
        "settings": {"export": {"numatopology": true, "nodeResourceTopology": true}},
    });
    node.plane.install_release("topology", &values)?;
    let spec = wait_for_free(&node, "none", ALL_CPUS)?;
    assert_eq!(
        spec["resReserved"],
        json!({"cpu": "500m", "memory": "256Mi"})
    );

    switch_policies(&node, &format!("cat > {DROP_IN}"), STATIC)?;
    let spec = wait_for_free(&node, "static", "3-7")?;
    assert_eq!(
        spec["policies"]["TopologyManagerPolicy"],
        "single-numa-node"
    );
    assert_eq!(spec["resReserved"]["cpu"], "0");

    // Only NUMA node 1 has two free CPUs.
    let mut guaranteed = pod("guaranteed", None);
    guaranteed["spec"]["containers"][0]["resources"] =
        json!({"limits": {"cpu": "2", "memory": "64Mi", "hugepages-2Mi": "8Mi"}});
    node.run(&guaranteed)?;
    assert_eq!(
        node.cgroup("guaranteed", "main")?.read("cpuset.cpus")?,
        "4-5"
    );
    let spec = wait_for_free(&node, "static", "3,6-7")?;
    let expected = json!([{
        "uid": node.plane.get_json(&["pod", "guaranteed"])?["metadata"]["uid"],
        "namespace": "default",
        "name": "guaranteed",
        "containerAllocations": [{"name": "main", "allocations": {"cpu": "4-5"}}],
    }]);
    assert_eq!(spec["podAllocations"], expected);
    wait_for_zone(&node, "2", "120Mi")?;

    node.delete("guaranteed")?;
    assert_eq!(
        wait_for_free(&node, "static", "3-7")?.get("podAllocations"),
        None
    );
    wait_for_zone(&node, "4", "128Mi")
}
