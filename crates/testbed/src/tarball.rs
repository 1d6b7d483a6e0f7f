//! Tar archives whose bytes depend on their contents alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tar::{Builder, EntryType, Header};

enum Entry {
    Folder { mode: u32 },
    File { mode: u32, contents: Vec<u8> },
    Link { target: PathBuf },
}

/// Entries are sorted, belong to root and have no time. Their folders are implied.
#[derive(Default)]
pub(crate) struct Tarball {
    entries: BTreeMap<PathBuf, Entry>,
}

impl Tarball {
    pub(crate) fn file(&mut self, path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) {
        let (mode, contents) = (0o644, contents.into());
        self.add(path.as_ref(), Entry::File { mode, contents });
    }

    pub(crate) fn program(&mut self, path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) {
        let (mode, contents) = (0o755, contents.into());
        self.add(path.as_ref(), Entry::File { mode, contents });
    }

    pub(crate) fn link(&mut self, path: impl AsRef<Path>, target: impl Into<PathBuf>) {
        let target = target.into();
        self.add(path.as_ref(), Entry::Link { target });
    }

    pub(crate) fn folder(&mut self, path: impl AsRef<Path>, mode: u32) {
        self.add(path.as_ref(), Entry::Folder { mode });
    }

    fn add(&mut self, path: &Path, entry: Entry) {
        let path = path.strip_prefix("/").unwrap_or(path);
        for folder in path.ancestors().skip(1).filter(|path| *path != "") {
            let slot = self.entries.entry(folder.to_owned());
            slot.or_insert(Entry::Folder { mode: 0o755 });
        }
        self.entries.insert(path.to_owned(), entry);
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut archive = Builder::new(Vec::new());
        for (path, entry) in &self.entries {
            let (kind, mode, contents) = match entry {
                Entry::Folder { mode } => (EntryType::Directory, *mode, &[][..]),
                Entry::File { mode, contents } => (EntryType::Regular, *mode, &contents[..]),
                Entry::Link { .. } => (EntryType::Symlink, 0o777, &[][..]),
            };
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_size(contents.len() as u64);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            match entry {
                Entry::Link { target } => archive.append_link(&mut header, path, target),
                _ => archive.append_data(&mut header, path, contents),
            }
            .with_context(|| format!("cannot archive {}", path.display()))?;
        }
        Ok(archive.into_inner()?)
    }
}
