//! Where a plugin's sockets lie, and who may remove them.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use tokio_stream::wrappers::UnixListenerStream;

use super::PluginError;

/// `sun_path` has 108 bytes, and ends with a NUL.
const MAX_PATH_BYTES: usize = 107;
const REGISTRATION_SUFFIX: &str = "-reg.sock";

/// One driver's places in the kubelet's folder.
pub(super) struct Layout {
    registry: PathBuf,
    own_folder: PathBuf,
    /// The kubelet sends the registration socket's percent-encoded path as `:authority`. HTTP/2
    /// libraries refuse a `%` in a host name, but not in the user name before an `@`. So the
    /// socket's name always has an `@`, even with no instance after it.
    registration_prefix: String,
}

impl Layout {
    pub(super) fn new(kubelet_dir: &Path, driver_name: &str) -> Result<Self, PluginError> {
        check_name(driver_name)?;
        let kubelet_dir =
            std::path::absolute(kubelet_dir).map_err(failed("resolve", kubelet_dir))?;
        Ok(Self {
            registry: kubelet_dir.join("plugins_registry"),
            own_folder: kubelet_dir.join("plugins").join(driver_name),
            registration_prefix: format!("{driver_name}@"),
        })
    }

    /// The paths of an instance's registration socket and DRA socket.
    pub(super) fn sockets_of(
        &self,
        instance: Option<&str>,
    ) -> Result<(PathBuf, PathBuf), PluginError> {
        instance.map(check_name).transpose()?;
        let prefix = &self.registration_prefix;
        let registration = format!(
            "{prefix}{}{REGISTRATION_SUFFIX}",
            instance.unwrap_or_default()
        );
        let dra = instance.map_or("dra.sock".to_owned(), |instance| {
            format!("dra-{instance}.sock")
        });
        Ok((
            check_path(self.registry.join(registration))?,
            check_path(self.own_folder.join(dra))?,
        ))
    }

    pub(super) fn make_folders(&self) -> Result<(), PluginError> {
        [&self.registry, &self.own_folder]
            .into_iter()
            .try_for_each(|folder| {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o750)
                    .create(folder)
                    .map_err(failed("create", folder))
            })
    }

    /// The registration sockets of all of this driver's instances, dead or alive.
    pub(super) fn registration_sockets(&self) -> Result<Vec<PathBuf>, PluginError> {
        sockets_in(
            &self.registry,
            &self.registration_prefix,
            REGISTRATION_SUFFIX,
        )
    }

    /// An instance that was killed leaves sockets which the kubelet would dial for ever.
    pub(super) fn remove_dead_sockets(&self) -> Result<(), PluginError> {
        let mut sockets = self.registration_sockets()?;
        sockets.extend(sockets_in(&self.own_folder, "dra", ".sock")?);
        sockets
            .iter()
            .filter(|path| is_dead(path))
            .try_for_each(|path| remove(path))
    }
}

pub(super) fn is_dead(socket: &Path) -> bool {
    UnixStream::connect(socket).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// A listening socket that removes its file when dropped.
#[derive(Debug)]
pub(super) struct Socket {
    path: PathBuf,
    inode: u64,
    /// While this is open, no other file can get the same inode number.
    listener: UnixListener,
}

impl Socket {
    pub(super) fn bind(path: PathBuf) -> Result<Self, PluginError> {
        remove(&path)?;
        let listener = UnixListener::bind(&path).map_err(failed("listen on", &path))?;
        let inode = fs::metadata(&path).map_err(failed("inspect", &path))?.ino();
        Ok(Self {
            path,
            inode,
            listener,
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn incoming(&self) -> Result<UnixListenerStream, PluginError> {
        self.listener
            .set_nonblocking(true)
            .and_then(|()| self.listener.try_clone())
            .and_then(tokio::net::UnixListener::from_std)
            .map(UnixListenerStream::new)
            .map_err(failed("accept on", &self.path))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A successor may have taken over the name. If removal fails, the next start tries again.
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn check_name(name: &str) -> Result<(), PluginError> {
    let plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if plain {
        Ok(())
    } else {
        Err(PluginError::BadName(name.to_owned()))
    }
}

fn check_path(path: PathBuf) -> Result<PathBuf, PluginError> {
    match path.to_str() {
        Some(text) if text.len() <= MAX_PATH_BYTES => Ok(path),
        _ => Err(PluginError::BadPath(path)),
    }
}

fn sockets_in(folder: &Path, prefix: &str, suffix: &str) -> Result<Vec<PathBuf>, PluginError> {
    let mut sockets = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed("list", folder))? {
        let entry = entry.map_err(failed("list", folder))?;
        let named = entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(prefix) && name.ends_with(suffix));
        if named && entry.file_type().is_ok_and(|kind| kind.is_socket()) {
            sockets.push(entry.path());
        }
    }
    sockets.sort();
    Ok(sockets)
}

fn remove(path: &Path) -> Result<(), PluginError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(failed("remove", path)(error)),
        _ => Ok(()),
    }
}

fn failed(operation: &'static str, path: &Path) -> impl FnOnce(io::Error) -> PluginError {
    move |error| PluginError::Io {
        operation,
        path: path.to_owned(),
        error,
    }
}
