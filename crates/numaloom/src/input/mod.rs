//! What the commands read: files or a cluster, and the pods, claims and nodes in them.

pub(crate) mod gpu_api;
pub(crate) mod inventory;
pub(crate) mod live;
mod near_misses;
pub(crate) mod requests;
pub(crate) mod wanted;
pub(crate) mod workloads;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use numaloom_manifests::{Manifests, Object};

use crate::output;
use crate::progress::Progress;

/// What `-f` names.
pub(crate) fn read_files(files: &[PathBuf]) -> Result<Manifests> {
    // Someone may be typing, or the other end of a pipe may have things to say.
    let is_piped = files.iter().any(|path| path.as_os_str() == "-");
    let _progress = (!is_piped).then(|| Progress::of("Reading the files"));
    let manifests = Manifests::read(files)?;
    for origin in manifests.skipped() {
        output::warning(&anyhow!(
            "{origin}: skipped, since it is not a Kubernetes object"
        ));
    }
    for warning in manifests.objects().iter().filter_map(near_misses::warning) {
        output::warning(&warning.into());
    }
    Ok(manifests)
}

pub(crate) fn no_pods(files: &[PathBuf], manifests: &Manifests) -> anyhow::Error {
    let kinds = BTreeSet::from_iter(manifests.objects().iter().map(Object::kind));
    let others = match kinds.len() {
        0 => String::new(),
        _ => format!(", only {kinds:?}"),
    };
    anyhow!("found no Pod or workload in {files:?}{others}")
}
