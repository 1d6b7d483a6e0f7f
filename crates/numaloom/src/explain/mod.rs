//! `numaloom explain`.
//!
//! ```text
//! a dump, or live ──► Model ──┬─► a pod without a node ──► the planner's reasons, suggestions ─┬─► Finding ──► text, json
//!                             └─► a pod with one ────────► its allocations, its Events ────────┘
//! ```

mod charge;
mod finding;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use numaloom_api::has_ended;
use numaloom_manifests::Object;
use serde::Serialize;

use self::finding::Finding;
use crate::cluster_args::ClusterArgs;
use crate::input;
use crate::input::live::{Live, without_kind};
use crate::input::workloads::node_name;
use crate::model::{Model, Sources};
use crate::output::{self, OutputArgs};
use crate::progress::Progress;
use crate::text::abridge;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The pod [default: every pod of the namespace that has no node]
    pod: Option<String>,

    /// Read a dump in place of the cluster: a file, a folder or - (standard input). It may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    pods: &'a [Finding],
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let (manifests, namespace) = if args.files.is_empty() {
        let live = fetch(args)?;
        let namespace = live.namespace();
        (live.manifests, Some(namespace))
    } else {
        (
            input::read_files(&args.files)?,
            args.cluster.namespace.clone(),
        )
    };
    let manifests = output::kept_until_exit(manifests);
    let default_namespace = namespace.as_deref().unwrap_or("default");
    let model = output::kept_until_exit(Model::load(match args.files.is_empty() {
        true => Sources::stored(manifests, default_namespace),
        false => Sources::dump(manifests, default_namespace),
    })?);

    let scope = namespace.as_deref().filter(|_| !args.all_namespaces);
    let pods = choose(model, args.pod.as_deref().map(without_kind), scope)?;
    if !args.files.is_empty()
        && model.facts.nodes.is_empty()
        && pods.iter().any(|it| !model.is_settled(it))
    {
        bail!(
            "found no Node or ResourceSlice in {:?}; dump them too, or try `{} plan --machine`",
            args.files,
            crate::kubectl::program(),
        );
    }
    let progress = Progress::counting("Asking every node about each pod", pods.len());
    let mut findings = Vec::new();
    for object in pods {
        findings.push(Finding::of(model, object)?);
        progress.advance(1);
    }
    drop(progress);

    args.output.print(
        || match (findings.as_slice(), scope) {
            ([], Some(namespace)) => format!(
                "No pod in {} waits for a node.\n",
                output::printable(namespace)
            ),
            ([], None) => "No pod waits for a node.\n".to_owned(),
            (findings, _) => text::draw(findings, |few| args.output.at_most(few)),
        },
        || Report { pods: &findings },
    )?;
    Ok(output::answer(findings.iter().all(Finding::is_fine)))
}

/// A pod that has a node needs only its own objects, which more users may read.
fn fetch(args: &Args) -> Result<Live> {
    let (mut live, pod) = match &args.pod {
        Some(name) if !args.all_namespaces => {
            let (live, pod) = Live::with_pod(&args.cluster, name)?;
            (live, Some(pod))
        }
        _ => (Live::connect(&args.cluster)?, None),
    };
    match pod.filter(|pod| node_name(pod).is_some() || has_ended(pod)) {
        Some(pod) => {
            live.add_claims_of(&pod)?;
            live.add_warnings_about(&pod);
        }
        None => {
            // The list has the pod too, and is newer.
            live.manifests = Default::default();
            live.add_everything()?;
        }
    }
    Ok(live)
}

/// The pods of this name, or else those without a node.
fn choose<'a>(
    model: &Model<'a>,
    name: Option<&str>,
    namespace: Option<&str>,
) -> Result<Vec<&'a Object>> {
    let pods = || model.objects().filter(|it| it.is::<Pod>());
    let in_scope =
        |it: &&'a Object| namespace.is_none_or(|namespace| model.namespace_of(it) == namespace);
    let is_waiting = |it: &&Object| !model.is_settled(it);
    let Some(name) = name else {
        return Ok(pods().filter(in_scope).filter(is_waiting).collect());
    };
    let named = Vec::from_iter(pods().filter(in_scope).filter(|it| it.name() == name));
    if named.is_empty() {
        let waiting = pods().filter(|it| is_waiting(it) || it.name() == name);
        let waiting =
            Vec::from_iter(waiting.map(|it| format!("{}/{}", model.namespace_of(it), it.name())));
        let place = namespace.map(|it| format!(" in {it}")).unwrap_or_default();
        match waiting.len() {
            0 => bail!("found no pod {name:?}{place}"),
            all => bail!(
                "found no pod {name:?}{place}; did you mean one of {}?",
                abridge(&waiting, all, 5)
            ),
        }
    }
    Ok(named)
}
