//! The state files of the kubelet's CPU and memory managers.

use std::io::ErrorKind;
use std::path::Path;

use serde_json::Value;

use crate::settings::Named;
use crate::settings::host::read_file;
use crate::{CpuManagerPolicy, MemoryManagerPolicy, SettingsError, Source};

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
    let bytes = match read_file(path, MAX_CHECKPOINT_MIB) {
        Err(SettingsError::Io { error, .. }) if error.kind() == ErrorKind::NotFound => {
            return Ok(None);
        }
        bytes => bytes?,
    };
    let origin = Source::File(path.to_owned());
    let mut state: Value =
        serde_json::from_slice(&bytes).map_err(|error| SettingsError::document(&origin, error))?;
    // The newest formats keep the truth in a JSON string, and the outer fields only for rollback.
    if let Some(data) = state["data"].as_str().filter(|data| !data.is_empty()) {
        state = serde_json::from_str(data)
            .map_err(|error| SettingsError::value(&origin, "data", error))?;
    }
    let name = state["policyName"]
        .as_str()
        .ok_or_else(|| "is missing".to_owned());
    name.and_then(|name| P::find(name, str::eq_ignore_ascii_case))
        .map(Some)
        .map_err(|problem| SettingsError::value(&origin, "policyName", problem))
}
