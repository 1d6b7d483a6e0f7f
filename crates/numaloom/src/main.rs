//! CPUs, memory, hugepages and GPUs from one NUMA node, for Kubernetes pods.
//!
//! Each subcommand is a module with its `Args` and a `run`. The exit status is 0 if all is well,
//! 1 if the answer is "no" (`ExitCode::FAILURE`), and 2 for bad usage or input (an `Err`).

mod agent;
mod machine_args;
mod output;
mod topology;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const BAD_INPUT: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show a machine's CPUs, NUMA nodes, memory, GPUs and NICs
    Topology(topology::Args),
    /// Run the node daemon: the DRA driver and the NRI plugin
    Agent(Box<agent::Args>),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Topology(args) => topology::run(&args),
        Command::Agent(args) => agent::run(*args),
    };
    outcome.unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(BAD_INPUT)
    })
}
