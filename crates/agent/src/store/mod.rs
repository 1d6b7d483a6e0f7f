//! What prepared claims leave on disk: a state file that outlives a reboot, and a CDI spec that need not.

mod cdi;
mod record;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use numaloom_daemon::describe;
use numaloom_placement::{Hold, Ledger};
use numaloom_topology::Machine;

use crate::Options;
use crate::status::Notice;
pub(crate) use cdi::device_ids;
use record::Unreadable;

const STATE_SUFFIX: &str = ".jsonl";
/// A runtime reads every `.json` file in the CDI folder, so a half-written one has another ending.
const DRAFT_EXTENSION: &str = "draft";

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("cannot {operation} {path:?}")]
    Io {
        operation: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error("another agent is using {0:?}; only one may run on a node")]
    InUse(PathBuf),
    #[error(
        "{0:?} is in format {1}, from a later release; run that release until its claims have ended"
    )]
    FromLaterRelease(PathBuf, u64),
}

fn failed(operation: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Io {
        operation,
        path: path.to_owned(),
        source,
    }
}

/// Each claim has files of its own, so claims are written side by side, and damage to one spares the rest.
pub(crate) struct Store {
    claims_dir: PathBuf,
    /// Open to sync the folder, and locked to keep a second agent out.
    claims_handle: File,
    cdi_dir: PathBuf,
}

pub(crate) struct Restored {
    pub(crate) ledger: Ledger,
    pub(crate) notices: Vec<Notice>,
}

impl Store {
    /// Reads the state, and makes the CDI folder agree with it. A reboot wipes that folder, and the kubelet may
    /// not prepare again.
    pub(crate) fn open(
        options: &Options,
        machine: &Machine,
    ) -> Result<(Self, Restored), StoreError> {
        let claims_dir = options.state_dir.join("claims");
        for folder in [&claims_dir, &options.cdi_dir] {
            fs::create_dir_all(folder).map_err(failed("create", folder))?;
        }
        File::open(&options.state_dir)
            .and_then(|folder| folder.sync_all())
            .map_err(failed("sync", &options.state_dir))?;
        let claims_handle = File::open(&claims_dir).map_err(failed("open", &claims_dir))?;
        claims_handle.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => StoreError::InUse(options.state_dir.clone()),
            fs::TryLockError::Error(error) => failed("lock", &claims_dir)(error),
        })?;

        let store = Self {
            claims_dir,
            claims_handle,
            cdi_dir: options.cdi_dir.clone(),
        };
        let mut restored = Restored {
            ledger: Ledger::default(),
            notices: Vec::new(),
        };
        let known = store.read_state(&mut restored)?;
        for name in names_in(&store.cdi_dir)? {
            if cdi::claim_of(&name).is_some_and(|uid| !known.contains(uid)) {
                remove(&store.cdi_dir.join(name))?;
            }
        }
        for hold in restored.ledger.holds() {
            if let Err(error) = store.write_spec(machine, hold) {
                let message = format!(
                    "containers of claim {} may not restart: {}",
                    hold.claim,
                    describe(&error)
                );
                restored
                    .notices
                    .push(Notice::new("CDISpecUnwritable", message));
            }
        }
        Ok((store, restored))
    }

    /// Returns the UIDs of all claims that have a file, sound or not.
    fn read_state(&self, restored: &mut Restored) -> Result<BTreeSet<String>, StoreError> {
        let mut known = BTreeSet::new();
        for name in names_in(&self.claims_dir)? {
            let path = self.claims_dir.join(&name);
            if path
                .extension()
                .is_some_and(|extension| extension == DRAFT_EXTENSION)
            {
                remove(&path)?;
            }
            let Some(uid) = name.strip_suffix(STATE_SUFFIX) else {
                continue;
            };
            known.insert(uid.to_owned());
            match record::decode(&fs::read(&path).map_err(failed("read", &path))?, uid) {
                Ok(hold) => drop(restored.ledger.insert(hold)),
                Err(Unreadable::LaterVersion(version)) => {
                    return Err(StoreError::FromLaterRelease(path, version));
                }
                Err(Unreadable::Damaged(problem)) => {
                    let kept = path.with_extension("damaged");
                    fs::rename(&path, &kept).map_err(failed("set aside", &path))?;
                    let message = format!(
                        "the record of the claim with UID {uid} is damaged ({problem}) and is kept as {kept:?}; its pod is no longer pinned, so delete that pod"
                    );
                    restored.notices.push(Notice::new("StateDamaged", message));
                }
            }
        }
        Ok(known)
    }

    /// Writes both files. When it returns, the hold survives a loss of power.
    pub(crate) fn save(&self, machine: &Machine, hold: &Hold) -> Result<(), StoreError> {
        self.write_spec(machine, hold)?;
        replace(
            &self.state_path(&hold.claim.uid),
            &record::encode(hold),
            File::sync_data,
        )?;
        self.sync_folder()
    }

    pub(crate) fn write_spec(&self, machine: &Machine, hold: &Hold) -> Result<(), StoreError> {
        fs::create_dir_all(&self.cdi_dir).map_err(failed("create", &self.cdi_dir))?;
        let path = self.cdi_dir.join(cdi::file_name(&hold.claim.uid));
        match cdi::spec(machine, hold) {
            Some(spec) => replace(&path, &spec, |_| Ok(())),
            None => remove(&path),
        }
    }

    /// Removes whichever of the claim's files exist, durably.
    pub(crate) fn delete(&self, uid: &str) -> Result<(), StoreError> {
        remove(&self.cdi_dir.join(cdi::file_name(uid)))?;
        remove(&self.state_path(uid))?;
        self.sync_folder()
    }

    fn state_path(&self, uid: &str) -> PathBuf {
        self.claims_dir.join(format!("{uid}{STATE_SUFFIX}"))
    }

    fn sync_folder(&self) -> Result<(), StoreError> {
        self.claims_handle
            .sync_all()
            .map_err(failed("sync", &self.claims_dir))
    }
}

/// Whether a claim's UID can be part of a file's and a CDI device's name. The API server's always can.
pub(crate) fn is_usable_uid(uid: &str) -> bool {
    uid.len() <= 128
        && uid.starts_with(|c: char| c.is_ascii_alphanumeric())
        && uid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// A reader sees the old file or the new one, never a part.
fn replace(
    path: &Path,
    content: &[u8],
    finish: impl FnOnce(&File) -> io::Result<()>,
) -> Result<(), StoreError> {
    let draft = path.with_extension(DRAFT_EXTENSION);
    let written = File::create(&draft).and_then(|mut file| {
        file.write_all(content)?;
        finish(&file)?;
        fs::rename(&draft, path)
    });
    if written.is_err() {
        // The first error is the one to report, and the next start removes a draft that stays.
        let _ = fs::remove_file(&draft);
    }
    written.map_err(failed("write", path))
}

fn remove(path: &Path) -> Result<(), StoreError> {
    match fs::remove_file(path) {
        // A read-only file system refuses before it looks whether the file is there.
        Err(error) if path.symlink_metadata().is_ok() => Err(failed("remove", path)(error)),
        _ => Ok(()),
    }
}

fn names_in(folder: &Path) -> Result<Vec<String>, StoreError> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    Ok(entries
        .map_err(failed("list", folder))?
        .iter()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    fn open(options: &Options) -> (Store, Restored) {
        Store::open(options, &fixture::machine()).unwrap()
    }

    fn sorted_names(folder: &Path) -> Vec<String> {
        let mut names = names_in(folder).unwrap();
        names.sort();
        names
    }

    #[test]
    fn a_start_restores_holds_and_their_specs_and_removes_leftovers() {
        let (_root, options) = fixture::options();
        let hold = fixture::hold("a", 1);
        open(&options).0.save(&fixture::machine(), &hold).unwrap();
        let spec = options.cdi_dir.join("numaloom.dev-claim_uid-a.json");
        let written = fs::read(&spec).unwrap();
        fs::rename(
            &spec,
            options.cdi_dir.join("numaloom.dev-claim_uid-gone.json"),
        )
        .unwrap();
        fs::write(options.cdi_dir.join("vendor.json"), "{}").unwrap();
        fs::write(options.state_dir.join("claims/uid-b.draft"), "{").unwrap();

        let (store, restored) = open(&options);
        assert_eq!(restored.ledger.holds().collect::<Vec<_>>(), [&hold]);
        assert_eq!(fs::read(&spec).unwrap(), written);
        store.delete("uid-a").unwrap();
        store.delete("uid-a").unwrap();
        assert_eq!(sorted_names(&options.cdi_dir), ["vendor.json"]);
        assert_eq!(sorted_names(&store.claims_dir), [""; 0]);
    }

    #[test]
    fn a_damaged_record_is_set_aside_and_spares_the_others() {
        let (_root, options) = fixture::options();
        let (store, _) = open(&options);
        for (name, numa_node) in [("a", 0), ("b", 1)] {
            store
                .save(&fixture::machine(), &fixture::hold(name, numa_node))
                .unwrap();
        }
        fs::write(store.state_path("uid-a"), "{\"version\":1,\"na").unwrap();
        drop(store);

        let (store, restored) = open(&options);
        assert_eq!(
            restored
                .ledger
                .holds()
                .map(|hold| &hold.claim.name)
                .collect::<Vec<_>>(),
            ["b"]
        );
        assert_eq!(restored.notices[0].reason, "StateDamaged");
        assert_eq!(
            sorted_names(&store.claims_dir),
            ["uid-a.damaged", "uid-b.jsonl"]
        );
    }

    #[test]
    fn a_second_agent_is_kept_out() {
        let (_root, options) = fixture::options();
        let _first = open(&options);
        assert!(matches!(
            Store::open(&options, &fixture::machine()),
            Err(StoreError::InUse(_))
        ));
    }

    #[test]
    fn a_uid_cannot_leave_the_folder() {
        assert!(is_usable_uid("0b1f6c1e-8a55-4b0e-9d0c-3f6f0f6f0a11"));
        assert!(
            !["", "../x", "a/b", "a.b", "-a", &"a".repeat(129)]
                .into_iter()
                .any(is_usable_uid)
        );
    }
}
