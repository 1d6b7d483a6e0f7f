//! CPUs, memory, hugepages and GPUs from one NUMA node, for Kubernetes pods.
//!
//! Each subcommand is a module with its `Args` and a `run`. The exit status is 0 if all is well,
//! 1 if the answer is "no" (`ExitCode::FAILURE`), and 2 for bad usage or input (an `Err`).

mod account;
mod advice;
mod agent;
mod cluster_args;
mod controller;
mod crds;
mod daemon;
mod explain;
mod export;
mod input;
mod kubectl;
mod machine_args;
mod model;
mod output;
mod plan;
mod progress;
mod text;
mod top;
mod topology;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const BAD_INPUT: u8 = 2;

#[derive(Parser)]
#[command(version, about, bin_name = kubectl::program())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show where workloads would fit, on built-in machines or a cluster, without touching it
    Plan(plan::Args),
    /// Say why a pod is pending and what would fit, or what a running pod got
    Explain(explain::Args),
    /// Show used, free and stranded CPUs, memory and GPUs for each NUMA node of the cluster
    Top(top::Args),
    /// Show a machine's CPUs, NUMA nodes, memory, GPUs and NICs
    Topology(topology::Args),
    /// Show what a pod and its claims take from a node, and its cgroup values
    Account(account::Args),
    /// Load NVML for another numaloom process
    #[command(name = numaloom_nvml::PROBE_COMMAND, hide = true)]
    NvmlProbe { request: String },
    /// Run the node daemon: the DRA driver and the NRI plugin
    Agent(Box<agent::Args>),
    /// Run the cluster-wide daemon: the admission webhook that charges pods for their claims
    Controller(Box<controller::Args>),
    /// Publish this node's NUMA topology for Volcano and other topology-aware schedulers
    Export(Box<export::Args>),
    /// Print the CustomResourceDefinitions of gpu.numaloom.dev
    Crds(crds::Args),
    /// Print a shell's completion script
    Completions(kubectl::Args),
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Plan(args) => plan::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Topology(args) => topology::run(&args),
        Command::Account(args) => account::run(&args),
        Command::NvmlProbe { request } => numaloom_nvml::run_probe(&request),
        Command::Agent(args) => agent::run(*args),
        Command::Controller(args) => controller::run(*args),
        Command::Export(args) => export::run(&args),
        Command::Crds(args) => crds::run(&args),
        Command::Completions(args) => kubectl::completions(&args, Cli::command()),
    }
}

fn main() -> ExitCode {
    let outcome = kubectl::complete(Cli::command)
        .unwrap_or_else(|| run(Cli::parse_from(kubectl::arguments()).command));
    outcome.unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(BAD_INPUT)
    })
}
