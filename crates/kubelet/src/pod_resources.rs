//! The kubelet's pod-resources API: what its managers may hand out, and which containers have it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use numaloom_topology::{Bytes, CpuSet, IdSet, NumaSet};
use tonic::transport::Endpoint;
use tonic::{Code, Status};

use wire::pod_resources_lister_client::PodResourcesListerClient;

mod wire {
    #![allow(unreachable_pub, reason = "the generator makes everything public")]
    include!(concat!(env!("OUT_DIR"), "/pod_resources/v1.rs"));
}

/// The kubelet answers from memory.
const DEADLINE: Duration = Duration::from_secs(2);
/// The kubelet takes 100 calls a second from all of its clients together, in bursts of 10.
const AFTER_REFUSAL: Duration = Duration::from_millis(20);
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// Well above what Linux has of CPUs or NUMA nodes. A set takes a bit for each id below its highest.
const MAX_ID: u32 = u16::MAX as u32;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why the pod-resources API gave no usable answer.
#[derive(Debug, thiserror::Error)]
#[error("cannot get the pods' resources from {socket:?}")]
pub struct PodResourcesError {
    socket: PathBuf,
    source: Cause,
}

/// One answer of the API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodResources {
    /// What the managers may hand out, whether or not it is taken. A manager whose policy is `none` adds nothing.
    /// It is `None` where the kubelet does not serve that call.
    pub allocatable: Option<ManagedResources>,
    /// The node's pods. Those that have ended are listed too before Kubernetes 1.34.
    pub pods: Vec<ListedPod>,
}

/// A pod. The API does not tell its UID.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedPod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What each container has. Of the init containers, only sidecars are listed.
    pub containers: BTreeMap<String, ManagedResources>,
}

/// What the kubelet's CPU, memory and device managers hand out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManagedResources {
    /// Exclusive CPUs.
    pub cpus: CpuSet,
    /// Memory and hugepages.
    pub memory: Vec<MemoryBlock>,
    /// Device plugins' devices.
    pub devices: Vec<PluginDevice>,
}

/// An amount of memory that lies somewhere on a set of NUMA nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryBlock {
    /// `memory`, or a name such as `hugepages-2Mi`.
    pub resource: String,
    /// The amount on all of these nodes together.
    pub size: Bytes,
    /// Where it lies.
    pub numa_nodes: NumaSet,
}

/// One device of a device plugin. One that is near several NUMA nodes may be listed once for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginDevice {
    /// Such as `nvidia.com/gpu`.
    pub resource: String,
    /// The plugin's name for it.
    pub id: String,
    /// Empty where the plugin does not tell.
    pub numa_nodes: NumaSet,
}

impl PodResources {
    /// Asks the kubelet that listens on `socket`, over a connection of its own.
    pub async fn read(socket: &Path) -> Result<Self, PodResourcesError> {
        let answer = tokio::time::timeout(DEADLINE, ask(socket)).await;
        answer
            .unwrap_or_else(|_| Err(format!("no answer came within {DEADLINE:?}").into()))
            .map_err(|source| PodResourcesError {
                socket: socket.to_owned(),
                source,
            })
    }

    /// What each container of each pod has.
    pub fn containers(&self) -> impl Iterator<Item = &ManagedResources> {
        self.pods.iter().flat_map(|pod| pod.containers.values())
    }
}

async fn ask(socket: &Path) -> Result<PodResources, Cause> {
    let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display()))?;
    let client = PodResourcesListerClient::new(endpoint.connect().await?)
        .max_decoding_message_size(MAX_ANSWER_BYTES);
    let get_allocatable = || {
        let mut client = client.clone();
        async move { client.get_allocatable_resources(wire::Nothing {}).await }
    };
    let list = || {
        let mut client = client.clone();
        async move { client.list(wire::Nothing {}).await }
    };
    let allocatable = match within_rate_limit(get_allocatable).await {
        Ok(answer) => {
            let answer = answer.into_inner();
            Some(resources(answer.cpus, answer.memory, answer.devices)?)
        }
        Err(status) if status.code() == Code::Unimplemented => None,
        Err(status) => return Err(status.into()),
    };
    let pods = within_rate_limit(list).await?.into_inner().pods;
    Ok(PodResources {
        allocatable,
        pods: pods.into_iter().map(pod).collect::<Result<_, _>>()?,
    })
}

/// A pod's start rewrites the checkpoints several times, so it is the last and most needed call that is refused.
async fn within_rate_limit<T, F>(call: impl Fn() -> F) -> Result<T, Status>
where
    F: Future<Output = Result<T, Status>>,
{
    loop {
        match call().await {
            Err(status) if status.code() == Code::ResourceExhausted => {
                tokio::time::sleep(AFTER_REFUSAL).await;
            }
            answer => return answer,
        }
    }
}

fn pod(pod: wire::Pod) -> Result<ListedPod, Cause> {
    let mut containers = BTreeMap::new();
    for container in pod.containers {
        let has = resources(container.cpus, container.memory, container.devices)?;
        containers.insert(container.name, has);
    }
    Ok(ListedPod {
        namespace: pod.namespace,
        name: pod.name,
        containers,
    })
}

fn resources(
    cpus: Vec<i64>,
    memory: Vec<wire::Memory>,
    devices: Vec<wire::Devices>,
) -> Result<ManagedResources, Cause> {
    let mut all = ManagedResources {
        cpus: ids(cpus)?,
        ..ManagedResources::default()
    };
    for block in memory {
        all.memory.push(MemoryBlock {
            resource: block.resource,
            size: Bytes(block.bytes),
            numa_nodes: numa_nodes(block.topology)?,
        });
    }
    for group in devices {
        let numa_nodes = numa_nodes(group.topology)?;
        all.devices
            .extend(group.ids.into_iter().map(|id| PluginDevice {
                resource: group.resource.clone(),
                id,
                numa_nodes: numa_nodes.clone(),
            }));
    }
    Ok(all)
}

/// Plugins pass on the kernel's -1 for an unknown node.
fn numa_nodes(topology: Option<wire::Topology>) -> Result<NumaSet, Cause> {
    let nodes = topology.into_iter().flat_map(|topology| topology.nodes);
    ids(nodes.map(|node| node.id).filter(|id| *id >= 0))
}

fn ids<T: Copy + From<u32> + Into<u32>>(
    numbers: impl IntoIterator<Item = i64>,
) -> Result<IdSet<T>, Cause> {
    let id = |number| match u32::try_from(number) {
        Ok(id @ ..=MAX_ID) => Ok(id.into()),
        _ => Err(format!("{number} is not the id of a CPU or NUMA node").into()),
    };
    numbers.into_iter().map(id).collect()
}

#[cfg(test)]
mod tests;
