//! Who has which CPUs, from `cpu_manager_state`.

use std::collections::BTreeMap;
use std::path::Path;

use numaloom_topology::CpuSet;
use serde_json::Value;

use super::{State, field};
use crate::{CpuManagerPolicy, SettingsError};

/// The CPU manager's checkpoint, in any version of its format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuCheckpoint {
    /// The policy that the kubelet last ran with.
    pub policy: CpuManagerPolicy,
    /// The CPUs that no container has to itself. It is empty under the policy `none`, and has the reserved CPUs unless
    /// `strict-cpu-reservation` is on.
    pub shared: CpuSet,
    /// By pod UID. A pod stays here for up to `cpuManagerReconcilePeriod` after it has ended.
    pub pods: BTreeMap<String, PodCpus>,
    /// By container id. Only the first version has these, in place of `pods`.
    pub containers: BTreeMap<String, CpuSet>,
}

/// One pod's exclusive CPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodCpus {
    /// By container name, init containers included.
    pub containers: BTreeMap<String, CpuSet>,
    /// Those given to the pod as a whole, for its pod-level resources.
    pub pod_level: CpuSet,
}

impl PodCpus {
    /// All of them.
    pub fn all(&self) -> CpuSet {
        let sets = self.containers.values().chain([&self.pod_level]);
        sets.flat_map(CpuSet::iter).collect()
    }
}

impl CpuCheckpoint {
    /// Reads the file, if it exists. Its checksum is of Go's own making, and is not verified.
    pub fn read(path: &Path) -> Result<Option<Self>, SettingsError> {
        State::read(path)?.as_ref().map(Self::of).transpose()
    }

    fn of(state: &State) -> Result<Self, SettingsError> {
        let mut checkpoint = Self {
            policy: state.policy()?,
            ..Self::default()
        };
        if checkpoint.policy == CpuManagerPolicy::None {
            return Ok(checkpoint);
        }
        checkpoint.shared = state.cpus("defaultCpuSet", field(&state.fields, "defaultCpuSet"))?;
        for (key, entry) in state.map("entries", field(&state.fields, "entries"))? {
            let place = format!("entries.{key}");
            if entry.is_string() {
                let cpus = state.cpus(&place, entry)?;
                checkpoint.containers.insert(key.clone(), cpus);
                continue;
            }
            let pod = checkpoint.pods.entry(key.clone()).or_default();
            for (name, list) in state.map(&place, entry)? {
                let cpus = state.cpus(&format!("{place}.{name}"), list)?;
                pod.containers.insert(name.clone(), cpus);
            }
        }
        for (uid, entry) in state.map("podEntries", field(&state.fields, "podEntries"))? {
            checkpoint.pods.entry(uid.clone()).or_default().pod_level =
                state.cpus(&format!("podEntries.{uid}.cpuSet"), field(entry, "cpuSet"))?;
        }
        // A kubelet that starts afresh writes this first, and its CPUs a moment later.
        if checkpoint.shared.is_empty() && checkpoint.held().is_empty() {
            return Err(state.error("defaultCpuSet", "is empty, and no container has a CPU"));
        }
        Ok(checkpoint)
    }

    /// The CPUs that some pod or container has to itself.
    fn held(&self) -> CpuSet {
        let mut held: CpuSet = self.containers.values().flat_map(CpuSet::iter).collect();
        self.pods.values().for_each(|pod| held |= &pod.all());
        held
    }
}

impl State {
    fn cpus(&self, place: &str, list: &Value) -> Result<CpuSet, SettingsError> {
        match list {
            Value::String(list) => list.parse().map_err(|error| self.error(place, error)),
            Value::Null => Err(self.error(place, "is missing")),
            _ => Err(self.error(place, "must be a list of CPUs in a string")),
        }
    }

    fn map<'v>(
        &self,
        place: &str,
        map: &'v Value,
    ) -> Result<impl Iterator<Item = (&'v String, &'v Value)> + use<'v>, SettingsError> {
        if !map.is_object() && !map.is_null() {
            return Err(self.error(place, "must be a map"));
        }
        Ok(map.as_object().into_iter().flatten())
    }
}
