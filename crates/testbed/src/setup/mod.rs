//! Finds the programs that the testbed needs, and installs those that are missing, saying so on standard error.
//!
//! Each function is quick when there is nothing to do, and safe to call from several threads and processes.

pub(crate) mod apt;
mod guest_system;
mod kubernetes;

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub(crate) use guest_system::GuestSystem;
pub(crate) use kubernetes::arch;
pub use kubernetes::program;

/// Makes sure of everything that a [`ControlPlane`](crate::ControlPlane) needs.
pub fn control_plane() -> Result<()> {
    apt::ensure("openssl", "openssl")?;
    apt::ensure("setpriv", "util-linux")?;
    kubernetes::programs().try_for_each(|name| program(name).map(drop))
}

/// Makes sure of everything that a [`Guest`](crate::Guest) needs. The first time, this takes a minute or two.
pub fn guest() -> Result<()> {
    control_plane()?;
    qemu()?;
    GuestSystem::ensure().map(drop)
}

pub(crate) fn qemu() -> Result<PathBuf> {
    ensure!(
        arch() == "amd64",
        "the guest runs this machine's binaries, and needs them to be x86-64"
    );
    apt::ensure("socat", "socat")?;
    apt::ensure("qemu-system-x86_64", "qemu-system-x86")
}

/// The path of iproute2's `ip`.
pub fn ip() -> Result<PathBuf> {
    apt::ensure("ip", "iproute2")
}

/// The path of hwloc's `lstopo-no-graphics`.
pub fn lstopo() -> Result<PathBuf> {
    apt::ensure("lstopo-no-graphics", "hwloc-nox")
}

pub(crate) fn announce(action: std::fmt::Arguments) {
    eprintln!("set-up: {action}");
}
