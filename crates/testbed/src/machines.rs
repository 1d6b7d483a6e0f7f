//! Snapshots of real machines' sysfs, from the shared data.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::command::Run;
use crate::{files, shared_data, target_dir};

/// A machine's snapshot, and what other tools say about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SharedMachine {
    /// Such as `intel-2s-icelake-openshift`.
    pub name: String,
    /// The folder that holds its `sys/`. Other tests read it too, so leave it as it is.
    pub root: PathBuf,
    /// What hwloc and lscpu agree on: `online_cpus`, `cores`, `packages`, `llc`, `numa_nodes` and
    /// `gpus`. A key is absent where they disagree.
    pub expected: Value,
}

/// The shared machines by name, unpacked on first use. Without shared data there are none, as
/// [`shared_data`] explains.
///
/// # Panics
/// If the shared data is there, and its machines cannot be read or unpacked.
pub fn shared_machines() -> Vec<SharedMachine> {
    let Some(shared) = shared_data() else {
        return Vec::new();
    };
    unpack_all(&shared.join("machines"), &target_dir().join("tmp/machines"))
        .unwrap_or_else(|error| panic!("{error:#}"))
}

fn unpack_all(archives: &Path, cache: &Path) -> Result<Vec<SharedMachine>> {
    files::make_folder(cache)?;
    let lock = files::create(&cache.join("lock"))?;
    lock.lock()
        .with_context(|| format!("cannot lock {}", cache.display()))?;

    let mut machines = Vec::new();
    let entries =
        fs::read_dir(archives).with_context(|| format!("cannot list {}", archives.display()))?;
    for entry in entries {
        let entry = entry?;
        let file = entry.file_name();
        let Some(name) = file.to_str().and_then(|file| file.strip_suffix(".tar.gz")) else {
            continue;
        };
        let answers = archives.join(format!("{name}.expected.json"));
        machines.push(SharedMachine {
            name: name.to_owned(),
            root: unpack(&entry.path(), &cache.join(name))?,
            expected: serde_json::from_slice(&files::read(&answers)?)
                .with_context(|| format!("cannot parse {}", answers.display()))?,
        });
    }
    ensure!(
        !machines.is_empty(),
        "{} has no machines",
        archives.display()
    );
    machines.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(machines)
}

/// A copy of the archive is written last, and marks the folder as whole and up to date.
fn unpack(archive: &Path, folder: &Path) -> Result<PathBuf> {
    let (root, copy) = (folder.join("root"), folder.join("unpacked.tar.gz"));
    let bytes = files::read(archive)?;
    if fs::read(&copy).is_ok_and(|unpacked| unpacked == bytes) {
        return Ok(root);
    }
    if folder.exists() {
        fs::remove_dir_all(folder)
            .with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    files::make_folder(&root)?;
    Command::new("tar")
        .arg("-xzf")
        .arg(archive)
        .arg("-C")
        .arg(&root)
        .read()?;
    files::write(&copy, bytes)?;
    Ok(root)
}
