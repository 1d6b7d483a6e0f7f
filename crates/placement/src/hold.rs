//! What a claim asks for, and what it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use numaloom_topology::{Bytes, CpuSet, MigId, NumaId, NumaSet, PciAddress};

use crate::Strategy;

/// Names one claim. Only the UID tells it from an earlier claim of the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimId {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

impl fmt::Display for ClaimId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// One device that the scheduler gave a claim, with the amounts that it counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demand {
    /// The claim's request that this answers.
    pub request: String,
    /// The device's name.
    pub device: String,
    /// Tells apart the shares of one device.
    pub share_id: Option<String>,
    /// How many exclusive CPUs.
    pub cpus: usize,
    /// How much ordinary memory, or how much of a shared GPU's.
    pub memory: Bytes,
    /// Bytes of hugepages, by page size.
    pub hugepages: BTreeMap<Bytes, Bytes>,
    /// How to lay the CPUs out.
    pub strategy: Strategy,
    /// Run on the shared pool as well as on its own CPUs.
    pub shared_pool: bool,
    /// It only watches the device, and takes nothing from other claims.
    pub admin_access: bool,
}

/// What one claim holds, and which containers use it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hold {
    /// The claim.
    pub claim: ClaimId,
    /// One grant for each demand, in order.
    pub grants: Vec<Grant>,
    /// The pods that it serves.
    pub users: Vec<User>,
}

impl Hold {
    /// A hold that serves no pod yet.
    pub fn new(claim: ClaimId, grants: Vec<Grant>) -> Self {
        Self {
            claim,
            grants,
            users: Vec::new(),
        }
    }

    /// Its shares of zones.
    pub fn zones(&self) -> impl Iterator<Item = &ZoneGrant> {
        self.grants.iter().filter_map(Grant::zone)
    }

    /// Whether it may serve only one pod at a time: CPUs and memory are counted once, for one pod.
    pub fn serves_one_pod(&self) -> bool {
        self.zones().next().is_some()
    }

    /// The record of this pod, if it is served.
    pub fn user(&self, pod_uid: &str) -> Option<&User> {
        self.users.iter().find(|user| user.uid == pod_uid)
    }

    /// Whether its grants are the answer to exactly these demands.
    pub fn answers(&self, demands: &[Demand]) -> bool {
        let asked = demands
            .iter()
            .map(|demand| (&demand.request, &demand.device, &demand.share_id));
        asked.eq(self
            .grants
            .iter()
            .map(|grant| (&grant.request, &grant.device, &grant.share_id)))
    }
}

/// The answer to one [`Demand`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// The claim's request that this answers.
    pub request: String,
    /// The device's name.
    pub device: String,
    /// Tells apart the shares of one device.
    pub share_id: Option<String>,
    /// What was granted.
    pub share: Share,
}

impl Grant {
    /// `share` of `device`, for `request`.
    pub fn new(request: String, device: String, share_id: Option<String>, share: Share) -> Self {
        Self {
            request,
            device,
            share_id,
            share,
        }
    }

    /// The share, if it is a zone's.
    pub fn zone(&self) -> Option<&ZoneGrant> {
        match &self.share {
            Share::Zone(zone) => Some(zone),
            Share::Gpu(_) => None,
        }
    }

    /// The share, if it is a GPU.
    pub fn gpu(&self) -> Option<&GpuGrant> {
        match &self.share {
            Share::Gpu(gpu) => Some(gpu),
            Share::Zone(_) => None,
        }
    }
}

/// What a grant gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Share {
    /// CPUs, memory and hugepages of one NUMA node.
    Zone(ZoneGrant),
    /// One GPU.
    Gpu(GpuGrant),
}

/// CPUs, memory and hugepages of one NUMA node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ZoneGrant {
    /// The NUMA node.
    pub numa_node: NumaId,
    /// The exclusive CPUs.
    pub cpus: CpuSet,
    /// The ordinary memory.
    pub memory: Bytes,
    /// Bytes of hugepages, by page size.
    pub hugepages: BTreeMap<Bytes, Bytes>,
    /// Run on the shared pool as well as on its own CPUs.
    pub shared_pool: bool,
}

/// One GPU, with all that a container needs to be given it again after a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuGrant {
    /// Its PCI function.
    pub pci_address: PciAddress,
    /// Its MIG instance, unless it is the whole GPU.
    pub mig: Option<MigId>,
    /// Its part of a shared GPU's memory. `None` where no other claim may have the device.
    pub memory: Option<Bytes>,
    /// Its NUMA node, where that is known.
    pub numa_node: Option<NumaId>,
    /// The NUMA nodes as which its own memory appears.
    pub memory_nodes: NumaSet,
    /// The vendor's CDI device for it.
    pub cdi_device: Option<String>,
    /// Its device files when it was granted. See [`present_files`](Self::present_files).
    pub device_nodes: Vec<String>,
    /// It only watches the GPU, which another claim may hold.
    pub admin_access: bool,
}

/// A pod that a claim serves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct User {
    /// The pod's UID.
    pub uid: String,
    /// The pod's name.
    pub name: String,
    /// The containers that name the claim, and what each takes of it.
    pub containers: BTreeMap<String, Requests>,
}

impl User {
    /// The pod `name`, whose `containers` name the claim.
    pub fn new(uid: String, name: String, containers: BTreeMap<String, Requests>) -> Self {
        Self {
            uid,
            name,
            containers,
        }
    }
}

/// Which of a claim's requests a container takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requests {
    /// The whole claim.
    All,
    /// Only these.
    Only(BTreeSet<String>),
}

impl Requests {
    pub(crate) fn include(&self, request: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(requests) => requests.contains(request),
        }
    }
}
