//! The host's files, seen from a container that has them mounted under some folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use super::SettingsError;

const MAX_CONFIG_MIB: u64 = 1;
/// As in Linux.
const MAX_LINKS: u32 = 40;

pub(super) struct Host<'a> {
    root: &'a Path,
}

impl<'a> Host<'a> {
    pub(super) fn new(root: &'a Path) -> Self {
        Self { root }
    }

    pub(super) fn read(&self, path: &Path) -> Result<Vec<u8>, SettingsError> {
        read_file(&self.resolve(path)?, MAX_CONFIG_MIB)
    }

    /// The files in and below `path`, in the kubelet's order: each folder's entries by name, with
    /// a subfolder's files in its place. Like the kubelet it enters no linked folder, not even
    /// `path` itself, unless that ends in a slash.
    pub(super) fn files_ending_in(
        &self,
        suffix: &str,
        path: &Path,
    ) -> Result<Vec<PathBuf>, SettingsError> {
        let text = path.as_os_str().as_encoded_bytes();
        let mounted = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if !text.ends_with(b"/") => self.resolve(parent)?.join(name),
            _ => self.resolve(path)?,
        };
        let metadata =
            fs::symlink_metadata(&mounted).map_err(SettingsError::io("list", &mounted))?;
        if !metadata.is_dir() {
            return Ok(Vec::from_iter(
                text.ends_with(suffix.as_bytes()).then(|| path.to_owned()),
            ));
        }
        let mut names = fs::read_dir(&mounted)
            .and_then(|entries| {
                entries
                    .map(|entry| Ok(entry?.file_name()))
                    .collect::<io::Result<Vec<_>>>()
            })
            .map_err(SettingsError::io("list", &mounted))?;
        names.sort();
        let mut files = Vec::new();
        for name in names {
            files.extend(self.files_ending_in(suffix, &path.join(name))?);
        }
        Ok(files)
    }

    /// Where the host's `path` lies for us. The kernel would follow an absolute link into our own
    /// container, so links are followed here.
    pub(super) fn resolve(&self, path: &Path) -> Result<PathBuf, SettingsError> {
        let (mut resolved, mut links_left) = (PathBuf::new(), MAX_LINKS);
        let result = self.follow(&mut resolved, path, &mut links_left);
        let mounted = self.root.join(resolved);
        result.map_err(SettingsError::io("resolve", &mounted))?;
        Ok(mounted)
    }

    /// Walks `path` from `resolved`, which is relative to the root and holds no link.
    fn follow(&self, resolved: &mut PathBuf, path: &Path, links_left: &mut u32) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::RootDir | Component::Prefix(_) => resolved.clear(),
                Component::CurDir => {}
                Component::ParentDir => drop(resolved.pop()),
                Component::Normal(name) => {
                    resolved.push(name);
                    // What is missing or unreadable fails when it is opened, under its whole path.
                    if let Ok(target) = fs::read_link(self.root.join(&*resolved)) {
                        *links_left = links_left
                            .checked_sub(1)
                            .ok_or_else(|| io::Error::other("too many levels of symbolic links"))?;
                        resolved.pop();
                        self.follow(resolved, &target, links_left)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Reads a regular file of at most `max_mib` MiB. A pipe or a device could block for ever.
pub(crate) fn read_file(path: &Path, max_mib: u64) -> Result<Vec<u8>, SettingsError> {
    let read = || {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (limit, mut bytes) = (max_mib << 20, Vec::new());
        if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(io::Error::other(format!(
                "it is over the limit of {max_mib} MiB"
            )));
        }
        Ok(bytes)
    };
    read().map_err(SettingsError::io("read", path))
}
