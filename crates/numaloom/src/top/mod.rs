//! `numaloom top`.

mod table;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use numaloom_api::has_ended;
use numaloom_planner::{NodeUsage, NumaUsage, Usage};
use serde::Serialize;

use crate::cluster_args::ClusterArgs;
use crate::input::workloads::{node_name, pod_name, pod_namespace};
use crate::input::{self, live::Live};
use crate::model::grants::Grant;
use crate::model::{Model, Sources};
use crate::output::{self, OutputArgs};

#[derive(Debug, clap::Args)]
#[command(mut_arg("namespace", |it| it.help("Also list what the pods of this namespace hold")))]
pub(crate) struct Args {
    /// Show only these nodes
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,

    /// Read a dump in place of the cluster: a file, a folder or - (standard input). It may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// Also list what the pods of all namespaces hold
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
struct Report {
    nodes: Vec<NodeUsage>,
    total: Total,
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<Vec<Holding>>,
}

#[derive(Serialize)]
struct Total {
    cpus: Usage,
    memory: Usage,
    gpus: Usage,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Holding {
    name: String,
    namespace: String,
    node: String,
    numa_nodes: Vec<Grant>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let manifests = if args.files.is_empty() {
        let mut live = Live::connect(&args.cluster)?;
        live.add_everything()?;
        live.manifests
    } else {
        input::read_files(&args.files)?
    };
    let manifests = output::kept_until_exit(manifests);
    let namespace = args.cluster.namespace.as_deref();
    let model = Model::load(Sources {
        is_dump: !args.files.is_empty(),
        ..Sources::stored(manifests, "default")
    })?;
    if model.facts.nodes.is_empty() && !args.files.is_empty() {
        bail!("found no Node or ResourceSlice in {:?}", args.files);
    }
    if let Some(unknown) = args
        .nodes
        .iter()
        .find(|it| !model.facts.nodes.contains(*it))
    {
        bail!("found no node {unknown:?}");
    }
    let is_shown = |node: &str| args.nodes.is_empty() || args.nodes.iter().any(|it| it == node);

    let mut nodes = model.cluster.usage();
    nodes.retain(|it| is_shown(&it.node));
    let mut pods = None;
    if args.all_namespaces || namespace.is_some() {
        let mut all = holdings(&model, namespace.filter(|_| !args.all_namespaces))?;
        all.retain(|it| is_shown(&it.node));
        pods = Some(all);
    }
    let report = Report {
        total: Total {
            cpus: sum(&nodes, |it| it.cpus),
            memory: sum(&nodes, |it| it.memory),
            gpus: sum(&nodes, |it| it.gpus),
        },
        nodes,
        pods,
    };
    (args.output).print(|| table::draw(&report, &model.facts.simulated), || &report)?;
    Ok(ExitCode::SUCCESS)
}

fn sum(nodes: &[NodeUsage], resource: fn(&NumaUsage) -> Usage) -> Usage {
    let mut sum = Usage::default();
    for usage in nodes.iter().flat_map(|it| &it.numa_nodes).map(resource) {
        sum.total = sum.total.saturating_add(usage.total);
        sum.used = sum.used.saturating_add(usage.used);
        sum.free = sum.free.saturating_add(usage.free);
        sum.stranded = sum.stranded.saturating_add(usage.stranded);
    }
    sum
}

fn holdings(model: &Model, namespace: Option<&str>) -> Result<Vec<Holding>> {
    let mut holdings = Vec::new();
    for object in model.objects().filter(|it| it.is::<Pod>()) {
        if namespace.is_some_and(|namespace| model.namespace_of(object) != namespace) {
            continue;
        }
        let pod: Pod = model.parse(object)?;
        let numa_nodes = Grant::all(&model.cluster, model.allocations(&pod)?.values());
        if let Some(node) = node_name(&pod).filter(|_| !numa_nodes.is_empty() && !has_ended(&pod)) {
            holdings.push(Holding {
                name: pod_name(&pod).to_owned(),
                namespace: pod_namespace(&pod).to_owned(),
                node: node.to_owned(),
                numa_nodes,
            });
        }
    }
    Ok(holdings)
}
