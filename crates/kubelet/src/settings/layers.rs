//! Settings as text, each from the strongest source that has set it so far.

use std::collections::BTreeMap;

use super::{SettingsError, Source};

/// A setting's two names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Setting {
    pub(super) field: &'static str,
    pub(super) flag: &'static str,
}

const fn setting(field: &'static str, flag: &'static str) -> Setting {
    Setting { field, flag }
}

pub(super) const CPU_POLICY: Setting = setting("cpuManagerPolicy", "--cpu-manager-policy");
pub(super) const MEMORY_POLICY: Setting = setting("memoryManagerPolicy", "--memory-manager-policy");
pub(super) const TOPOLOGY_POLICY: Setting =
    setting("topologyManagerPolicy", "--topology-manager-policy");
pub(super) const TOPOLOGY_SCOPE: Setting =
    setting("topologyManagerScope", "--topology-manager-scope");
pub(super) const RESERVED_CPUS: Setting = setting("reservedSystemCPUs", "--reserved-cpus");
pub(super) const KUBE_RESERVED: Setting = setting("kubeReserved", "--kube-reserved");
pub(super) const SYSTEM_RESERVED: Setting = setting("systemReserved", "--system-reserved");
pub(super) const EVICTION_HARD: Setting = setting("evictionHard", "--eviction-hard");
pub(super) const RESERVED_MEMORY: Setting = setting("reservedMemory", "--reserved-memory");

pub(super) const SCALARS: [Setting; 5] = [
    CPU_POLICY,
    MEMORY_POLICY,
    TOPOLOGY_POLICY,
    TOPOLOGY_SCOPE,
    RESERVED_CPUS,
];
pub(super) const MAPS: [Setting; 3] = [KUBE_RESERVED, SYSTEM_RESERVED, EVICTION_HARD];

/// The one key of `evictionHard` that bears on memory.
pub(super) const MEMORY_AVAILABLE: &str = "memory.available";

/// Values stay text until all sources are in, because the kubelet never looks at one that lost.
#[derive(Default)]
pub(super) struct Layers {
    pub(super) scalars: BTreeMap<Setting, Entry>,
    pub(super) maps: BTreeMap<Setting, BTreeMap<String, Entry>>,
    pub(super) reserved_memory: Vec<NodeLimit>,
    pub(super) allocatable_ignores_eviction: bool,
    pub(super) sources: Vec<Source>,
}

/// A value, and where to send someone who must mend it.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) text: String,
    origin: Source,
    field: String,
}

impl Entry {
    pub(super) fn new(origin: &Source, field: &str, text: &str) -> Self {
        Self {
            text: text.to_owned(),
            origin: origin.clone(),
            field: field.to_owned(),
        }
    }

    pub(super) fn error(&self, problem: impl ToString) -> SettingsError {
        SettingsError::value(&self.origin, &self.field, problem)
    }
}

/// One amount in `reservedMemory`.
pub(super) struct NodeLimit {
    pub(super) node: Entry,
    pub(super) resource: String,
    pub(super) amount: Entry,
}
