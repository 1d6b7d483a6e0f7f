//! `numaloom agent`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use numaloom_agent::Options;
use tracing_subscriber::filter::LevelFilter;

use crate::daemon;
use crate::machine_args::MachineArgs;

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

    /// Keep an NVIDIA GPU back until its containers can be given the driver's libraries
    #[arg(long)]
    require_nvidia_libraries: bool,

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
    options.require_nvidia_libraries = args.require_nvidia_libraries;
    options.state_dir = args.state_dir;
    options.nri_socket = args.nri_socket;
    options.listen = args.listen;
    options.config = args.config;
    options.enforce = !args.no_enforce;

    daemon::run(
        args.log_level,
        "stopping; containers keep their CPUs",
        async |shutdown| numaloom_agent::run(options, shutdown).await,
    )
}
