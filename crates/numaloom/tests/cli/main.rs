//! Runs the binary as a user would. Nothing here needs a cluster.

#![cfg(test)]

mod account;
mod dump;
mod explain;
mod export;
mod gpu_api;
mod kubectl;
mod nvml;
mod plan;
mod shared_machines;
mod top;
mod topology;

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

fn numaloom() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_numaloom"));
    command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
    command
}

fn topology_of(root: &Path) -> Command {
    let mut command = numaloom();
    command.args(["topology", "--root"]).arg(root);
    command
}

/// What a command prints, which must succeed without a warning.
#[track_caller]
fn stdout(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&stderr), "", "{command:?}");
    assert!(status.success(), "{command:?}: {status}");
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.args(["-o", "json"]))).unwrap()
}

/// What a command says, which must refuse its input and print no report.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    assert_eq!((status.code(), stdout), (Some(2), vec![]), "{command:?}");
    String::from_utf8(stderr).unwrap()
}
