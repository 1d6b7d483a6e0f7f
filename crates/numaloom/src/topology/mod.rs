//! `numaloom topology`.

mod devices;
mod distances;
mod json;
mod picture;
mod tree;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use crate::machine_args::MachineArgs;
use crate::output::{self, Format, OutputArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    machine: MachineArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut machine = args.machine.load()?;
    if machine.simulated.is_none() {
        let root = args.machine.root();
        for error in machine.add_cdi_gpus(root, &cdi_dirs(root)) {
            output::warning(&error.into());
        }
    }
    match args.output.format {
        Format::Text => output::text(&picture::draw(&machine))?,
        Format::Json => output::json(&json::Report::new(&machine))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Where runtimes look. `var/run` is usually a link to `/run`, which would lead out of `root`.
fn cdi_dirs(root: &Path) -> Vec<PathBuf> {
    let mut dirs = vec![root.join("etc/cdi"), root.join("run/cdi")];
    if !root.join("var/run").is_symlink() {
        dirs.push(root.join("var/run/cdi"));
    }
    dirs
}
