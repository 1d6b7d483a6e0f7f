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
    // A second optimized build would double the wait. The harness's own time counts against us, never for us.
    let build = cargo()
        .args(["build", "--workspace", "--bin=numaloom-bench"])
        .status();
    ensure!(
        build.context("cannot start cargo")?.success(),
        "cannot build the benchmark"
    );

    let mut bench = std::process::Command::new(binary.with_file_name("../debug/numaloom-bench"));
    bench.arg(&binary).args(&args.parts);
    ensure!(
        without_network(bench)?.status()?.success(),
        "the benchmark failed"
    );
    Ok(())
}
