//! The chart's agent, with a real kubelet and containerd. The tests share one node, and run one at a time.
//!
//! The kubelet reserves half a CPU, so core 0-1 stays in the shared pool. Claims may have 2-3 and 4-7.

#![cfg(test)]

mod accounting;
mod export;
mod nvidia;
mod pinning;
mod refusals;
mod requirements;
mod restarts;

use std::ops::Deref;
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::Result;
use numaloom_testbed::{BUSYBOX_IMAGE, Cgroup, Installed};
use serde_json::{Value, json};

const ALL_CPUS: &str = "0-7";

/// The agent's Events from before any test had changed the node.
static FIRST_NOTICES: OnceLock<String> = OnceLock::new();

static CLUSTER: LazyLock<Mutex<Installed>> = LazyLock::new(|| {
    let cluster = Installed::start(Path::new(env!("CARGO_BIN_EXE_numaloom"))).unwrap();
    cluster
        .plane
        .apply(&cluster.example("ordinary-pod.yaml").unwrap())
        .unwrap();
    cluster.wait_for_pod("ordinary").unwrap();
    let events = [
        "get",
        "events",
        "--field-selector=reportingComponent=numaloom.dev/agent",
        "-o=jsonpath={.items[*].message}",
    ];
    FIRST_NOTICES.get_or_init(|| cluster.plane.kubectl(&events).unwrap());
    Mutex::new(cluster)
});

/// The node, with the pod `ordinary` on it and no other.
struct Node(MutexGuard<'static, Installed>);

impl Node {
    fn take() -> Result<Self> {
        let node = Self(CLUSTER.lock().unwrap_or_else(PoisonError::into_inner));
        node.plane.kubectl(&[
            "delete",
            "pods",
            "--field-selector=metadata.name!=ordinary",
            "--timeout=300s",
        ])?;
        node.ordinary()?
            .wait_for("cpuset.cpus.effective", ALL_CPUS)?;
        Ok(node)
    }

    fn ordinary(&self) -> Result<Cgroup<'_>> {
        self.cgroup("ordinary", "main")
    }

    fn apply(&self, object: &Value) -> Result<()> {
        self.plane.apply(&object.to_string())
    }

    fn run(&self, pod: &Value) -> Result<()> {
        self.apply(pod)?;
        self.wait_for_pod(pod["metadata"]["name"].as_str().unwrap())
    }

    fn delete(&self, pod: &str) -> Result<()> {
        self.plane
            .kubectl(&["delete", "pod", pod, "--timeout=300s"])
            .map(drop)
    }
}

impl Deref for Node {
    type Target = Installed;

    fn deref(&self) -> &Installed {
        &self.0
    }
}

/// A claim for `amounts` of NUMA node 1.
fn claim(name: &str, amounts: Value) -> Value {
    let on_node_1 =
        json!({"cel": {"expression": "device.attributes['resource.kubernetes.io'].numaNode == 1"}});
    let request = json!({"deviceClassName": "numa.numaloom.dev", "selectors": [on_node_1], "capacity": {"requests": amounts}});
    json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"name": name},
        "spec": {"devices": {"requests": [{"name": "host", "exactly": request}]}},
    })
}

/// A pod whose container `main` takes `claim`, if there is one.
fn pod(name: &str, claim: Option<&str>) -> Value {
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        // Setting up a pod's network is slow under emulation.
        "spec": {"hostNetwork": true, "terminationGracePeriodSeconds": 1, "containers": [container("main")]},
    });
    if let Some(claim) = claim {
        pod["spec"]["resourceClaims"] = json!([{"name": "claim", "resourceClaimName": claim}]);
        pod["spec"]["containers"][0]["resources"]["claims"] = json!([{"name": "claim"}]);
    }
    pod
}

fn container(name: &str) -> Value {
    json!({"name": name, "image": BUSYBOX_IMAGE})
}
