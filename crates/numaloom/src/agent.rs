//! `numaloom agent`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use numaloom_agent::Options;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::machine_args::MachineArgs;

/// Threads for file I/O. They let a burst of prepares share the disk's flushes, and end when idle.
const IO_THREADS: usize = 8;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The name of this node's Node object
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node_name: String,

    #[command(flatten)]
    machine: MachineArgs,

    /// [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The namespace that the agent belongs to [default: that of its credentials]
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,

    /// The UID of the agent's pod, which goes into its sockets' names
    #[arg(long, env = "POD_UID", value_name = "UID")]
    pod_uid: Option<String>,

    /// The kubelet's folder, under the name that the kubelet knows it by
    #[arg(long, value_name = "DIR", default_value_os_t = defaults().kubelet_dir)]
    kubelet_dir: PathBuf,

    /// Where claims' CDI specs are written, and vendors' are read
    #[arg(long, value_name = "DIR", default_value_os_t = defaults().cdi_dir)]
    cdi_dir: PathBuf,

    /// Where, under --root, vendors' lasting CDI specs are read
    #[arg(long, value_name = "DIR", default_value_os_t = defaults().static_cdi_dir)]
    static_cdi_dir: PathBuf,

    /// The host's folder that NVIDIA's driver is installed in [default: /run/nvidia/driver, then /]
    #[arg(long, value_name = "DIR")]
    nvidia_driver_root: Option<PathBuf>,

    /// Where prepared claims are recorded
    #[arg(long, value_name = "DIR", default_value_os_t = defaults().state_dir)]
    state_dir: PathBuf,

    /// The container runtime's NRI socket
    #[arg(long, value_name = "PATH", default_value_os_t = defaults().nri_socket)]
    nri_socket: PathBuf,

    /// Serve /healthz, /readyz and /metrics on HOST:PORT or :PORT
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,

    /// The agent's settings, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Publish and prepare, but pin nothing: for a simulated node
    #[arg(long)]
    no_enforce: bool,

    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

fn defaults() -> Options {
    Options::new("")
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    // The agent reports its libraries' errors itself, with their context.
    let libraries = if args.log_level == LevelFilter::TRACE {
        LevelFilter::DEBUG
    } else {
        LevelFilter::OFF
    };
    let filter = Targets::new()
        .with_default(libraries)
        .with_target("numaloom", args.log_level);
    tracing_subscriber::registry()
        .with(
            tracing_subscriber::fmt::layer()
                .with_writer(io::stderr)
                .with_target(false),
        )
        .with(filter)
        .init();

    let mut options = Options::new(args.node_name);
    options.root = args.machine.root().to_owned();
    options.machine = args.machine.machine;
    options.kubeconfig = args.kubeconfig;
    options.namespace = args.namespace;
    options.pod_uid = args.pod_uid;
    options.kubelet_dir = args.kubelet_dir;
    options.cdi_dir = args.cdi_dir;
    options.static_cdi_dir = args.static_cdi_dir;
    options.nvidia_driver_root = args.nvidia_driver_root;
    options.state_dir = args.state_dir;
    options.nri_socket = args.nri_socket;
    options.listen = args.listen;
    options.config = args.config;
    options.enforce = !args.no_enforce;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(IO_THREADS)
        .build();
    runtime
        .context("cannot start the async runtime")?
        .block_on(async {
            let listen_for = |kind| signal(kind).context("cannot listen for signals");
            let (mut terminate, mut interrupt) = (
                listen_for(SignalKind::terminate())?,
                listen_for(SignalKind::interrupt())?,
            );
            let shutdown = async {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                tracing::info!("stopping; containers keep their CPUs");
            };
            numaloom_agent::run(options, shutdown).await?;
            Ok(ExitCode::SUCCESS)
        })
}
