//! `numaloom export`, which takes the flags of Volcano's resource-exporter.

mod go_flags;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use numaloom_daemon::{cluster, http};
use numaloom_export::{Exporter, Format, Options, Reservations, Sources};
use serde_json::json;

use crate::{daemon, output};
use go_flags::{Amounts, Tolerated, path};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The name of this node's Node object
    #[arg(long, env = "MY_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,

    /// Where the host's file system is. The other paths' defaults lie in it
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,

    /// The kubelet's config file [default: the file, drop-ins and flags of the kubelet's process, else config.yaml beside
    /// --cpu-manager-state]
    #[arg(long, value_name = "FILE")]
    kubelet_conf: Option<OsString>,

    /// The kubelet's folder of drop-ins
    #[arg(long, value_name = "DIR")]
    kubelet_conf_dir: Option<OsString>,

    /// [default: /var/lib/kubelet/cpu_manager_state]
    #[arg(long, value_name = "FILE")]
    cpu_manager_state: Option<OsString>,

    /// [default: /sys/devices/system]
    #[arg(long, value_name = "DIR")]
    device_path: Option<OsString>,

    /// The folder of the pod-resources API's kubelet.sock [default: /var/lib/kubelet/pod-resources]
    #[arg(long, value_name = "DIR")]
    pod_resource_sock: Option<OsString>,

    /// Ask the pod-resources API as well as cpu_manager_state
    #[arg(long, default_value = "true")]
    enable_pod_resource: bool,

    /// Publish these reservations in place of the kubelet's, as in cpu=200m,memory=500Mi
    #[arg(long, value_name = "AMOUNTS", value_parser = go_flags::amounts)]
    res_reserved: Vec<Amounts>,

    /// How often everything is read when no change prompts it
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = go_flags::duration)]
    check_period: Duration,

    /// Publish Volcano's Numatopology
    #[arg(long, default_value = "true")]
    numatopology: bool,

    /// Publish a NodeResourceTopology
    #[arg(long, default_value = "false")]
    node_resource_topology: bool,

    /// [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<OsString>,

    /// The API server's address, in place of the kubeconfig's
    #[arg(long, value_name = "URL")]
    master: Option<String>,

    /// Serve /healthz, /readyz and /metrics on HOST:PORT or :PORT
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,

    /// Print the object, or a List of both, and exit. It needs no cluster
    #[arg(long, default_value = "false")]
    dry_run: bool,

    /// How --dry-run prints
    #[arg(short, long, value_enum, default_value_t)]
    output: Syntax,

    // Last, since it gives the flags above their Go forms.
    #[command(flatten)]
    tolerated: Tolerated,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Syntax {
    #[default]
    #[value(alias = "text")]
    Yaml,
    Json,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    args.tolerated.warn_of_words();
    let mut options = Options::default();
    options.period = args.check_period;
    options.formats = Vec::from_iter(args.numatopology.then_some(Format::Numatopology));
    (options.formats).extend(
        args.node_resource_topology
            .then_some(Format::NodeResourceTopology),
    );
    ensure!(
        !options.formats.is_empty(),
        "there is nothing to publish: --numatopology=false needs --node-resource-topology"
    );
    let node_name = (args.node_name.as_deref().filter(|name| !name.is_empty()))
        .or(args.dry_run.then_some("localhost"))
        .context("the node's name is missing: pass --node-name or set MY_NODE_NAME")?;
    let exporter = Exporter::new(node_name, args.sources())?;
    if args.dry_run {
        return dry_run(exporter, &options.formats, args.output);
    }

    let farewell = "stopping; the published objects stay";
    daemon::run(args.tolerated.log_level(), farewell, async |shutdown| {
        let kubeconfig = path(&args.kubeconfig);
        let client = match args.master.as_deref().filter(|server| !server.is_empty()) {
            Some(server) => cluster::connect_to(server, kubeconfig.as_deref()).await?,
            None => cluster::connect(kubeconfig.as_deref(), None).await?,
        };
        let listener = http::listen(args.listen.as_deref()).await?;
        numaloom_export::serve(exporter, client, options, listener, shutdown).await;
        anyhow::Ok(())
    })
}

fn dry_run(mut exporter: Exporter, formats: &[Format], syntax: Syntax) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let refreshed =
        (runtime.context("cannot start the async runtime")?).block_on(exporter.refresh());
    for remark in exporter.remarks() {
        output::warning(&anyhow!("{}", remark.message));
    }
    refreshed?;
    let topology = exporter
        .topology()
        .context("the refresh gave no topology")?;
    let object = match formats {
        [format] => topology.object(*format),
        _ => {
            let items = Vec::from_iter(formats.iter().map(|format| topology.object(*format)));
            json!({"apiVersion": "v1", "kind": "List", "items": items})
        }
    };
    match syntax {
        Syntax::Json => output::json(&object)?,
        Syntax::Yaml => {
            output::text(&serde_saphyr::to_string(&object).context("cannot encode the object")?)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn sources(&self) -> Sources {
        let mut sources = Sources::under(&self.root);
        sources.kubelet_conf = path(&self.kubelet_conf);
        sources.kubelet_conf_dir = path(&self.kubelet_conf_dir);
        sources.device_path = path(&self.device_path).unwrap_or(sources.device_path);
        sources.cpu_manager_state =
            path(&self.cpu_manager_state).unwrap_or(sources.cpu_manager_state);
        let socket = path(&self.pod_resource_sock).map(|path| match path.extension() {
            Some(extension) if extension == "sock" && !path.is_dir() => path,
            _ => path.join("kubelet.sock"),
        });
        sources.pod_resources =
            (socket.or(sources.pod_resources)).filter(|_| self.enable_pod_resource);
        sources.reservations = self.reservations();
        sources
    }

    fn reservations(&self) -> Reservations {
        let mut reservations = Reservations::default();
        for (name, amount) in self.res_reserved.iter().flat_map(|amounts| &amounts.0) {
            match name.as_str() {
                "cpu" => reservations.cpu = Some(*amount),
                "memory" => reservations.memory = Some(*amount),
                "ephemeral-storage" => reservations.ephemeral_storage = Some(*amount),
                _ => output::warning(&anyhow!(
                    "--res-reserved: {name:?} is left out, since Volcano takes only cpu, memory and ephemeral-storage"
                )),
            }
        }
        reservations
    }
}
