//! Finds the programs that the testbed needs, and installs those that are missing, saying so on standard error.
//!
//! Each function is quick when there is nothing to do, and safe to call from several threads and processes.

pub(crate) mod apt;
mod kubernetes;

use std::path::PathBuf;

use anyhow::Result;

pub use kubernetes::program;

/// Makes sure of everything that a [`ControlPlane`](crate::ControlPlane) needs.
pub fn control_plane() -> Result<()> {
    apt::ensure("openssl", "openssl")?;
    apt::ensure("setpriv", "util-linux")?;
    kubernetes::programs().try_for_each(|name| program(name).map(drop))
}

/// The path of hwloc's `lstopo-no-graphics`.
pub fn lstopo() -> Result<PathBuf> {
    apt::ensure("lstopo-no-graphics", "hwloc-nox")
}

pub(crate) fn announce(action: std::fmt::Arguments) {
    eprintln!("set-up: {action}");
}
