//! `numaloom topology`.

mod devices;
mod distances;
mod json;
mod nvml;
mod picture;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::machine_args::MachineArgs;
use crate::output::OutputArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    machine: MachineArgs,

    /// Run the NVML library that is under --root, as is done for this machine
    #[arg(long, conflicts_with = "machine")]
    nvml: bool,

    /// The host's folder that NVIDIA's driver is installed in [default: /run/nvidia/driver, then /]
    #[arg(long, value_name = "DIR", conflicts_with = "machine")]
    nvidia_driver_root: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut machine = args.machine.load_with_cdi_gpus()?;
    if machine.simulated.is_none() {
        machine.add_nvidia_driver(args.machine.root(), args.nvidia_driver_root.as_deref());
        // A snapshot may be anyone's, and a library is code.
        if args.nvml || args.machine.root.is_none() {
            nvml::describe(&mut machine);
        }
    }
    (args.output).print(|| picture::draw(&machine), || json::Report::new(&machine))?;
    Ok(ExitCode::SUCCESS)
}
