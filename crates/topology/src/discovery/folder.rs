//! Reads small kernel files relative to an open folder, in three system calls each.

use std::fmt::Display;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

use super::{DiscoveryError, Result, parse};
use crate::{CpuSet, IdSet};

/// The longest real file is a list of every second one of 8,192 CPUs, at about 20 KiB.
const MAX_FILE_BYTES: usize = 64 << 10;

/// A node's folder has an entry for each block of its memory: this many are 64 TiB.
const MAX_ENTRIES: usize = 1 << 19;

/// Without `NONBLOCK`, a pipe in place of a file would hang the open.
const READ: OFlags = OFlags::RDONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NONBLOCK);

/// An open folder. Its methods take relative paths, and give `None` for what does not exist.
pub(crate) struct Folder {
    fd: OwnedFd,
    path: PathBuf,
    /// What a relative path must start with to lie in it. See [`Folder::open_part`].
    prefix: &'static str,
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::open_part(path, "")
    }

    /// A root that has nothing but the folder `prefix`, which is found at `path`.
    pub(super) fn open_part(path: &Path, prefix: &'static str) -> Result<Self> {
        let path = path.to_owned();
        match fs::open(&path, READ | OFlags::DIRECTORY, Mode::empty()) {
            Ok(fd) => Ok(Self { fd, path, prefix }),
            Err(errno) => Err(DiscoveryError::Io {
                operation: "open",
                path,
                source: errno.into(),
            }),
        }
    }

    pub(super) fn folder(&self, name: &str) -> Result<Option<Self>> {
        let fd = self.open_at(name, OFlags::DIRECTORY)?;
        Ok(fd.map(|fd| Self {
            fd,
            path: self.path_of(name),
            prefix: "",
        }))
    }

    pub(super) fn required_folder(&self, name: &str) -> Result<Self> {
        self.folder(name)?.ok_or_else(|| self.missing(name))
    }

    /// The names in a folder, sorted. A missing folder has none.
    pub(super) fn list(&self, name: &str) -> Result<Vec<String>> {
        let Some(fd) = self.open_at(name, OFlags::DIRECTORY)? else {
            return Ok(Vec::new());
        };
        let failed = |errno| self.failed("list", name, errno);
        let mut names = Vec::new();
        for entry in fs::Dir::new(fd).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let entry = entry.file_name().to_string_lossy();
            if !entry.starts_with('.') {
                names.push(entry.into_owned());
            }
            if names.len() > MAX_ENTRIES {
                return Err(self.invalid(name, format!("it has more than {MAX_ENTRIES} entries")));
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// The numbers of the entries called `<prefix><number>` in a folder.
    pub(super) fn numbered<T>(&self, name: &str, prefix: &str) -> Result<IdSet<T>>
    where
        T: Copy + From<u32> + Into<u32>,
    {
        let mut ids = IdSet::new();
        for entry in self.list(name)? {
            let Some(digits) = entry
                .strip_prefix(prefix)
                .filter(|rest| parse::is_digits(rest))
            else {
                continue;
            };
            ids |= &digits
                .parse()
                .map_err(|problem| self.invalid(name, problem))?;
        }
        Ok(ids)
    }

    /// Where a symbolic link points. Anything that is not a link points nowhere.
    pub(crate) fn link(&self, name: &str) -> Result<Option<String>> {
        let Some(inner) = name.strip_prefix(self.prefix) else {
            return Ok(None);
        };
        match fs::readlinkat(&self.fd, inner, Vec::new()) {
            Ok(target) => Ok(Some(
                target.to_string_lossy().trim_end_matches('/').to_owned(),
            )),
            Err(Errno::NOENT | Errno::INVAL) => Ok(None),
            Err(errno) => Err(self.failed("read", name, errno)),
        }
    }

    /// A file's text, without the space around it.
    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        self.parse(name, |text| Ok::<_, String>(text.to_owned()))
    }

    /// What `parse` makes of a file's text.
    pub(super) fn parse<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let Some(bytes) = self.bytes(name)? else {
            return Ok(None);
        };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        // Some kernels end a list with a NUL.
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
        parse(text)
            .map(Some)
            .map_err(|problem| self.invalid(name, problem))
    }

    /// The CPUs in the first of these files that exists. The kernel has a list and a mask of each
    /// set; older kernels have only the mask.
    pub(super) fn cpus(&self, folder: &str, files: &[&str]) -> Result<Option<CpuSet>> {
        for file in files {
            let name = format!("{folder}/{file}");
            let cpus = if file.ends_with("list") {
                self.parse(&name, str::parse)?
            } else {
                self.parse(&name, parse::mask)?
            };
            if cpus.is_some() {
                return Ok(cpus);
            }
        }
        Ok(None)
    }

    pub(super) fn missing(&self, name: &str) -> DiscoveryError {
        self.failed("open", name, Errno::NOENT)
    }

    pub(super) fn invalid(&self, name: &str, problem: impl Display) -> DiscoveryError {
        DiscoveryError::Invalid {
            path: self.path_of(name),
            problem: problem.to_string(),
        }
    }

    fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(fd) = self.open_at(name, OFlags::empty())? else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        // Less than a page, since the kernel cuts its long lists at a page less one byte.
        let mut chunk = [0; 2048];
        loop {
            let count = match retry_on_intr(|| rustix::io::read(&fd, &mut chunk)) {
                Ok(count) => count,
                // The device was removed after its file was opened.
                Err(Errno::NODEV) => return Ok(None),
                Err(errno) => return Err(self.failed("read", name, errno)),
            };
            bytes.extend_from_slice(&chunk[..count]);
            if bytes.len() > MAX_FILE_BYTES {
                return Err(self.invalid(name, format!("it is longer than {MAX_FILE_BYTES} bytes")));
            }
            // These files fill the buffer unless they end, which saves the read that returns 0.
            if count < chunk.len() {
                return Ok(Some(bytes));
            }
        }
    }

    fn open_at(&self, name: &str, flags: OFlags) -> Result<Option<OwnedFd>> {
        let Some(inner) = name.strip_prefix(self.prefix) else {
            return Ok(None);
        };
        match retry_on_intr(|| fs::openat(&self.fd, inner, READ | flags, Mode::empty())) {
            Ok(fd) => Ok(Some(fd)),
            Err(Errno::NOENT | Errno::NODEV) => Ok(None),
            Err(errno) => Err(self.failed("open", name, errno)),
        }
    }

    fn failed(&self, operation: &'static str, name: &str, errno: Errno) -> DiscoveryError {
        DiscoveryError::Io {
            operation,
            path: self.path_of(name),
            source: errno.into(),
        }
    }

    fn path_of(&self, name: &str) -> PathBuf {
        let name = name.strip_prefix(self.prefix).unwrap_or(name);
        self.path.join(name).components().collect()
    }
}
