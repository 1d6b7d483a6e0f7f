//! The guest's disk and kernel: stock Debian. What makes it a node is added at each boot.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{announce, apt};
use crate::cache::Cache;
use crate::command::{Run, as_root};
use crate::files;

const SUITE: &str = "trixie";
const BOOTSTRAP: [&str; 7] = [
    "--variant=essential",
    // This kernel has NVMe and ext4 built in, so it boots with no initramfs; tiny-initramfs only keeps a large one out.
    "--include=linux-image-cloud-amd64,tiny-initramfs,kmod",
    "--include=systemd,systemd-sysv,dbus,iproute2,procps,socat,busybox-static",
    "--include=containerd,runc,containernetworking-plugins",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=force-unsafe-io",
];
const FORMAT: [&str; 6] = [
    "-q",
    "-F",
    "-t",
    "ext4",
    "-O",
    "^has_journal,^metadata_csum",
];
/// The file is sparse.
const DISK_BYTES: u64 = 8 << 30;

pub(crate) struct GuestSystem {
    pub(crate) kernel: PathBuf,
    pub(crate) disk: PathBuf,
    pub(crate) busybox: PathBuf,
}

impl GuestSystem {
    pub(crate) fn ensure() -> Result<Self> {
        let recipe = format!("{SUITE} {BOOTSTRAP:?} {FORMAT:?} {DISK_BYTES}");
        let folder = Cache::of_user()?.entry("guest", &recipe, build)?;
        Ok(Self::in_folder(&folder))
    }

    fn in_folder(folder: &Path) -> Self {
        Self {
            kernel: folder.join("vmlinuz"),
            disk: folder.join("root.ext4"),
            busybox: folder.join("busybox"),
        }
    }

    fn pack(&self, root: &Path) -> Result<()> {
        for (from, to) in [
            ("vmlinuz", &self.kernel),
            ("usr/bin/busybox", &self.busybox),
        ] {
            fs::copy(root.join(from), to)
                .with_context(|| format!("cannot copy the guest's {from}"))?;
        }
        // Made here, so that it is the user's and not root's.
        files::create(&self.disk)?.set_len(DISK_BYTES)?;
        let mut mke2fs = as_root("mke2fs")?;
        mke2fs.args(FORMAT).arg("-d").arg(root).arg(&self.disk);
        mke2fs.read().map(drop)
    }
}

fn build(folder: &Path) -> Result<()> {
    apt::ensure("mmdebstrap", "mmdebstrap")?;
    apt::ensure("mke2fs", "e2fsprogs")?;
    if !Path::new("/usr/share/keyrings/debian-archive-keyring.gpg").exists() {
        apt::install("debian-archive-keyring")?;
    }
    announce(format_args!(
        "building the guest's Debian {SUITE} with mmdebstrap, as root, into numaloom's cache (about 400 MB)"
    ));
    let root = folder.join("root");
    let built = as_root("mmdebstrap")?
        .args(BOOTSTRAP)
        .arg(SUITE)
        .arg(&root)
        .args(apt::debian_mirror())
        .read()
        .and_then(|_| GuestSystem::in_folder(folder).pack(&root));
    let removed = as_root("rm")?
        .args(["-rf", "--one-file-system"])
        .arg(&root)
        .read();
    built.and(removed.map(drop))
}
