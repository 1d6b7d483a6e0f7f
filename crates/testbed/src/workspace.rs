//! Places in the checkout, and the binary built from it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// numaloom's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A Cargo profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// What the tests are built with, so it costs no extra build.
    Dev,
    /// What users run.
    Release,
}

/// The root of the checkout.
pub fn workspace_root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

/// Cargo's output folder.
pub fn target_dir() -> PathBuf {
    workspace_root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The folder `shared` beside the checkout, with data that is too large or not ours to commit.
///
/// Where it is absent this prints that the test is skipped, and returns `None`.
///
/// # Panics
/// If it is absent and `CI=true`, where a skipped test must not pass for a green one.
pub fn shared_data() -> Option<PathBuf> {
    let folder = workspace_root().with_file_name("shared");
    if folder.is_dir() {
        return Some(folder);
    }
    let in_ci = env::var_os("CI").is_some_and(|value| value == "true");
    assert!(!in_ci, "{} is absent, and CI=true", folder.display());
    eprintln!("skipped: {} is absent", folder.display());
    None
}

/// Cargo, at the root of the checkout, behaving as it does from a shell.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace_root());
    // `cargo run` describes our own package in these, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// Builds the `numaloom` binary if it is out of date, and returns its path.
///
/// The integration tests of that package have it already, as `env!("CARGO_BIN_EXE_numaloom")`.
pub fn numaloom_binary(profile: Profile) -> Result<PathBuf> {
    let mut cargo = cargo();
    cargo
        .args(["build", "--bin", "numaloom"])
        .arg("--message-format=json-render-diagnostics")
        .args(match profile {
            // With the whole workspace's features, so that the tests' build is reused.
            Profile::Dev => &["--workspace"][..],
            Profile::Release => &["--release", "--package", "numaloom"],
        });
    let output = cargo
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "cannot build numaloom");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo did not say where it put numaloom")
}
