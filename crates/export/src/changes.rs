//! Learning of changed files through inotify.
//!
//! The kubelet replaces its files by renaming, so the watches are on folders, and events are sifted by name.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::net::unix::pipe;

const EVENTS: WatchFlags = WatchFlags::CLOSE_WRITE
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::ONLYDIR);

/// The link by which a ConfigMap's volume changes all of its files at once.
const CONFIG_MAP_DATA: &str = "..data";

/// A change by path, as by `truncate`, is never followed by a close.
const LONGEST_WRITE: Duration = Duration::from_secs(30);

pub(crate) struct Changes {
    /// Only its readiness is used, and tokio has no other safe wrapper for that.
    inotify: pipe::Receiver,
    /// By watch descriptor.
    folders: BTreeMap<i32, Folder>,
    /// Files that were written to in place and not yet closed, and when.
    open: BTreeMap<PathBuf, Instant>,
}

#[derive(Default, PartialEq)]
struct Folder {
    path: PathBuf,
    names: BTreeSet<OsString>,
    has_drop_ins: bool,
}

/// What has happened to the files.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Seen {
    pub(crate) changed: bool,
    /// One was written in place, so a reading at the same time may have got a part of it.
    pub(crate) in_place: bool,
}

impl Changes {
    pub(crate) fn new() -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        Ok(Self {
            inotify: pipe::Receiver::from_owned_fd_unchecked(inotify)?,
            folders: BTreeMap::new(),
            open: BTreeMap::new(),
        })
    }

    /// Watches these files and folders of drop-ins, which need not exist, and whether each of `present` is still there,
    /// and nothing else. Says whether that is new.
    pub(crate) fn watch(&mut self, paths: &[PathBuf], present: &[PathBuf]) -> io::Result<bool> {
        let mut folders = BTreeMap::new();
        for path in present {
            self.add_name(&mut folders, &std::path::absolute(path)?)?;
        }
        for path in paths {
            self.add_name(&mut folders, &std::path::absolute(path)?)?;
            match fs::canonicalize(path) {
                Ok(real) if real.is_dir() => self.add_drop_ins(&mut folders, &real)?,
                Ok(real) => self.add_name(&mut folders, &real)?,
                Err(_) => {}
            }
        }
        for unused in self.folders.keys().filter(|id| !folders.contains_key(id)) {
            // The watch of a folder that is gone has gone with it.
            let _ = inotify::remove_watch(&self.inotify, *unused);
        }
        Ok(std::mem::replace(&mut self.folders, folders) != self.folders)
    }

    /// Watches for `path` in its folder or, while that is missing, for the folder in the one above.
    fn add_name(&self, folders: &mut BTreeMap<i32, Folder>, path: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        match self.add(folders, parent)? {
            Some(folder) => drop(folder.names.insert(name.to_owned())),
            None => self.add_name(folders, parent)?,
        }
        Ok(())
    }

    fn add_drop_ins(&self, folders: &mut BTreeMap<i32, Folder>, path: &Path) -> io::Result<()> {
        if let Some(folder) = self.add(folders, path)? {
            folder.has_drop_ins = true;
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.add_drop_ins(folders, &entry.path())?;
            }
        }
        Ok(())
    }

    fn add<'f>(
        &self,
        folders: &'f mut BTreeMap<i32, Folder>,
        path: &Path,
    ) -> io::Result<Option<&'f mut Folder>> {
        match inotify::add_watch(&self.inotify, path, EVENTS) {
            Ok(id) => Ok(Some(folders.entry(id).or_insert_with(|| Folder {
                path: path.to_owned(),
                ..Folder::default()
            }))),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => Ok(None),
            Err(errno) => Err(io::Error::other(format!("{path:?}: {errno}"))),
        }
    }

    /// Returns once a file has changed.
    pub(crate) async fn next(&mut self) {
        while !self.seen().changed {
            match self.inotify.readable().await {
                // This clears the readiness, and the loop then reads all that there is.
                Ok(()) => drop(self.inotify.try_io(|| Err::<(), _>(Errno::AGAIN.into()))),
                // The runtime is shutting down.
                Err(_) => std::future::pending().await,
            }
        }
    }

    /// What has happened since this or [`next`](Self::next) was last called.
    pub(crate) fn seen(&mut self) -> Seen {
        let mut seen = Seen::default();
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let flags = event.events();
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.open.clear();
                seen.changed = true;
            }
            let Some(folder) = self.folders.get(&event.wd()) else {
                continue;
            };
            let name = event
                .file_name()
                .map(|name| OsStr::from_bytes(name.to_bytes()));
            let Some(name) = name else {
                // The folder itself has moved or gone.
                seen.changed = true;
                continue;
            };
            if !folder.cares_for(name, flags) {
                continue;
            }
            seen.changed = true;
            if flags.contains(ReadFlags::MODIFY) {
                seen.in_place = true;
                self.open.insert(folder.path.join(name), Instant::now());
            } else if !flags.contains(ReadFlags::ATTRIB) {
                self.open.remove(&folder.path.join(name));
            }
        }
        seen
    }

    /// A file whose writer has not finished.
    pub(crate) fn being_written(&mut self) -> Option<PathBuf> {
        self.open.retain(|_, since| since.elapsed() < LONGEST_WRITE);
        self.open.keys().next().cloned()
    }
}

impl Folder {
    fn cares_for(&self, name: &OsStr, flags: ReadFlags) -> bool {
        let may_be_drop_in =
            name.as_bytes().ends_with(b".conf") || flags.contains(ReadFlags::ISDIR);
        self.names.contains(name)
            || name == CONFIG_MAP_DATA
            || (self.has_drop_ins && may_be_drop_in)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn only_the_named_files_count_even_in_a_folder_that_comes_later() {
        let root = tempfile::tempdir().unwrap();
        let (folder, mut changes) = (root.path().join("kubelet"), Changes::new().unwrap());
        let paths = [folder.join("state")];
        assert!(changes.watch(&paths, &[]).unwrap());
        assert!(!changes.watch(&paths, &[]).unwrap());

        fs::create_dir(&folder).unwrap();
        assert!(changes.seen().changed);
        assert!(changes.watch(&paths, &[]).unwrap());
        fs::write(folder.join(".draft"), "whole").unwrap();
        assert_eq!(changes.seen(), Seen::default());

        fs::rename(folder.join(".draft"), &paths[0]).unwrap();
        let seen = changes.seen();
        assert!(seen.changed && !seen.in_place);
    }

    #[tokio::test]
    async fn a_drop_in_is_being_written_until_it_is_closed() {
        let root = tempfile::tempdir().unwrap();
        let path = root
            .path()
            .canonicalize()
            .unwrap()
            .join("nested/10-cpu.conf");
        fs::create_dir(path.parent().unwrap()).unwrap();
        let mut changes = Changes::new().unwrap();
        changes.watch(&[root.path().to_owned()], &[]).unwrap();

        let mut file = fs::File::create(&path).unwrap();
        file.write_all(b"half").unwrap();
        assert!(changes.seen().in_place);
        assert_eq!(changes.being_written(), Some(path));
        drop(file);
        changes.next().await;
        assert_eq!(changes.being_written(), None);
    }
}
