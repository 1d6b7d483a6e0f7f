//! `cargo xtask bench`

use anyhow::{Context, Result, ensure};
use numaloom_testbed::{Profile, cargo, numaloom_binary, setup};

use crate::isolation::without_network;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// discovery, planner, agent, requirements, export or webhook [default: all]
    #[arg(value_name = "PART")]
    parts: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    setup::control_plane()?;
    setup::lstopo()?;
    let binary = numaloom_binary(Profile::Release)?;
    // The benchmark plays the kubelet, so it is optimized too, or its own time would be counted.
    let build = cargo()
        .args([
            "build",
            "--release",
            "--package=numaloom",
            "--package=numaloom-bench",
        ])
        .status();
    ensure!(
        build.context("cannot start cargo")?.success(),
        "cannot build the benchmark"
    );

    let mut bench = std::process::Command::new(binary.with_file_name("numaloom-bench"));
    bench.arg(&binary).args(&args.parts);
    ensure!(
        without_network(bench)?.status()?.success(),
        "the benchmark failed"
    );
    Ok(())
}
