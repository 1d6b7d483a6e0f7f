//! CPUs, memory, hugepages and GPUs from one NUMA node, for Kubernetes pods.
//!
//! Each subcommand is a module with its `Args` and a `run`. The exit status is 0 if all is well,
//! 1 if the answer is "no" (`ExitCode::FAILURE`), and 2 for bad usage or input (an `Err`).

mod account;
mod agent;
mod cluster_args;
mod controller;
mod daemon;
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
    /// Show what a pod and its claims take from a node, and its cgroup values
    Account(account::Args),
    /// Run the node daemon: the DRA driver and the NRI plugin
    Agent(Box<agent::Args>),
    /// Run the cluster-wide daemon: the admission webhook that charges pods for their claims
    Controller(Box<controller::Args>),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Topology(args) => topology::run(&args),
        Command::Account(args) => account::run(&args),
        Command::Agent(args) => agent::run(*args),
        Command::Controller(args) => controller::run(*args),
    };
    outcome.unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(BAD_INPUT)
    })
}
