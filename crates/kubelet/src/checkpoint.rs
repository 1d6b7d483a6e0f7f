//! The state files of the kubelet's CPU and memory managers.

mod cpu;

use std::io::ErrorKind;
use std::path::Path;

use serde_json::Value;

use crate::settings::Named;
use crate::settings::host::read_file;
use crate::{CpuManagerPolicy, MemoryManagerPolicy, SettingsError, Source};
pub use cpu::{CpuCheckpoint, PodCpus};

const MAX_CHECKPOINT_MIB: u64 = 16;

/// The policies that the kubelet last ran with. It refuses to start with other ones until these
/// files are removed, so they are a check on what its config appears to say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointedPolicies {
    /// From `cpu_manager_state`, if that exists.
    pub cpu: Option<CpuManagerPolicy>,
    /// From `memory_manager_state`, if that exists.
    pub memory: Option<MemoryManagerPolicy>,
}

/// Reads the policies from the state files in `kubelet_dir`, in any version of their format.
/// Checksums are not verified.
pub fn checkpointed_policies(kubelet_dir: &Path) -> Result<CheckpointedPolicies, SettingsError> {
    Ok(CheckpointedPolicies {
        cpu: policy(&kubelet_dir.join("cpu_manager_state"))?,
        memory: policy(&kubelet_dir.join("memory_manager_state"))?,
    })
}

fn policy<P: Named>(path: &Path) -> Result<Option<P>, SettingsError> {
    State::read(path)?.map(|state| state.policy()).transpose()
}

/// The fields of a state file.
struct State {
    origin: Source,
    fields: Value,
}

impl State {
    fn read(path: &Path) -> Result<Option<Self>, SettingsError> {
        let bytes = match read_file(path, MAX_CHECKPOINT_MIB) {
            Err(SettingsError::Io { error, .. }) if error.kind() == ErrorKind::NotFound => {
                return Ok(None);
            }
            bytes => bytes?,
        };
        let origin = Source::File(path.to_owned());
        let mut fields: Value = serde_json::from_slice(&bytes)
            .map_err(|error| SettingsError::document(&origin, error))?;
        // The newest formats keep the truth in a JSON string, and the outer fields only for rollback.
        let data = field(&fields, "data").as_str();
        if let Some(data) = data.filter(|data| !data.is_empty()) {
            fields = serde_json::from_str(data)
                .map_err(|error| SettingsError::value(&origin, "data", error))?;
        }
        Ok(Some(Self { origin, fields }))
    }

    fn policy<P: Named>(&self) -> Result<P, SettingsError> {
        let name = field(&self.fields, "policyName").as_str();
        name.ok_or_else(|| "is missing".to_owned())
            .and_then(|name| P::find(name, str::eq_ignore_ascii_case))
            .map_err(|problem| self.error("policyName", problem))
    }

    fn error(&self, field: &str, problem: impl ToString) -> SettingsError {
        SettingsError::value(&self.origin, field, problem)
    }
}

/// Go matches a field's name in any case, and both `defaultCpuSet` and `defaultCPUSet` are about.
fn field<'v>(object: &'v Value, name: &str) -> &'v Value {
    let mut fields = object.as_object().into_iter().flatten();
    let found = fields.find(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map_or(&Value::Null, |(_, value)| value)
}
