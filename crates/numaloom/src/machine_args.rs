//! `--root` and `--machine`, which say what machine a command is about.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use numaloom_topology::Machine;

use crate::output;

#[derive(Debug, clap::Args)]
pub(crate) struct MachineArgs {
    /// Read the machine whose sys/ and proc/ are in this folder [default: /]
    #[arg(long, value_name = "DIR", conflicts_with = "machine")]
    pub(crate) root: Option<PathBuf>,

    #[arg(long, value_name = "NAME", help = machine_help())]
    pub(crate) machine: Option<String>,
}

impl MachineArgs {
    pub(crate) fn root(&self) -> &Path {
        self.root.as_deref().unwrap_or(Path::new("/"))
    }

    /// The machine, without what CDI specs add to it.
    pub(crate) fn load(&self) -> Result<Machine> {
        match &self.machine {
            Some(name) => Ok(Machine::built_in(name)?),
            None => Machine::discover(self.root()).with_context(|| match &self.root {
                Some(root) => format!("cannot read the machine whose sys/ is in {root:?}"),
                None => "cannot read this machine".to_owned(),
            }),
        }
    }

    pub(crate) fn load_with_cdi_gpus(&self) -> Result<Machine> {
        let mut machine = self.load()?;
        if machine.simulated.is_none() {
            for error in machine.add_cdi_gpus(self.root(), &cdi_dirs(self.root())) {
                output::warning(&error.into());
            }
        }
        Ok(machine)
    }
}

/// Where runtimes look. `var/run` is usually a link to `/run`, which would lead out of `root`.
fn cdi_dirs(root: &Path) -> Vec<PathBuf> {
    let mut dirs = vec![root.join("etc/cdi"), root.join("run/cdi")];
    if !root.join("var/run").is_symlink() {
        dirs.push(root.join("var/run/cdi"));
    }
    dirs
}

pub(crate) fn machine_help() -> String {
    let names: Vec<_> = Machine::built_in_names().collect();
    format!("Simulate a built-in machine: {}", names.join(", "))
}
