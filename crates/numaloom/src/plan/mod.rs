//! `numaloom plan`.
//!
//! ```text
//! files ────────────────────► workloads ─┐
//! machines, files, cluster ──► Model ────┴─► place ──► Outcomes ──► picture and summary, json
//! ```

mod json;
mod picture;
mod place;
mod select;
mod summary;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use numaloom_manifests::{Manifests, Object};
use numaloom_topology::Machine;

use crate::cluster_args::ClusterArgs;
use crate::input::{self, live::Live};
use crate::machine_args::{MachineArgs, machine_help};
use crate::model::machines::Machines;
use crate::model::{Model, Sources};
use crate::output::{self, OutputArgs};

/// Four times what Kubernetes supports in one cluster.
const MAX_MACHINES: usize = 20_000;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Workloads and their claims: a file, a folder or - (standard input). It may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,

    #[arg(long = "machine", value_name = "NAME[:COUNT]", value_parser = counted_machine)]
    #[arg(help = machine_help() + ". It may be repeated")]
    machines: Vec<(Machine, usize)>,

    /// Add a node like the machine whose sys/ and proc/ are in this folder; / is this machine
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,

    /// Add the cluster's nodes, with what runs on them now. It is only read
    #[arg(long = "cluster")]
    is_live: bool,

    /// Also say how many copies of each workload fit, and what runs out first
    #[arg(long)]
    fill: bool,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let files = input::read_files(&args.files)?;
    let machines = machines(args)?;
    let mut live = args
        .is_live
        .then(|| Live::connect(&args.cluster))
        .transpose()?;
    let namespace = match (&live, &args.cluster.namespace) {
        (Some(live), _) => live.namespace(),
        (None, Some(namespace)) => namespace.clone(),
        (None, None) => only_namespace(&files).unwrap_or("default").to_owned(),
    };
    let mut workloads = select::workloads(&files, &namespace)?;
    if let Some(live) = &mut live {
        live.add_everything()?;
    }
    let mut model = Model::load(Sources {
        stored: live.as_ref().map(|live| &live.manifests),
        is_dump: false,
        applied: Some(&files),
        machines: &machines,
        // A cluster that lacks them would refuse the pods.
        implies_classes: live.is_none() || !machines.is_empty(),
        namespace: &namespace,
    })?;
    if workloads.is_empty() {
        return Err(input::no_pods(&args.files, &files));
    }
    if model.facts.nodes.is_empty() && live.is_none() {
        bail!(
            "there are no nodes to plan on; add --machine dgx-h100, --root / or --cluster, \
             or Nodes and ResourceSlices with -f"
        );
    }
    workloads.retain(|workload| !model.is_settled(workload.object));
    select::warn_of_unmodelled(&workloads);
    if let Some(live) = &live {
        for object in select::running(&workloads, &live.manifests)? {
            let problem = "it runs in the cluster already, and is planned on top of its own pods";
            output::warning(&object.error(problem).into());
        }
    }

    let fills = match args.fill {
        true => place::fill(&mut model, &workloads)?,
        false => Vec::new(),
    };
    let outcomes = place::all(&mut model, &workloads)?;
    let at_most = |few| args.output.at_most(few);
    args.output.print(
        || picture::draw(&model, &outcomes, at_most) + &summary::draw(&outcomes, &fills, at_most),
        || json::Report::new(&outcomes, args.fill.then_some(&fills)),
    )?;
    let all_fit = outcomes.iter().all(|it| it.placed() == it.pods.len());
    Ok(output::answer(all_fit))
}

fn counted_machine(text: &str) -> Result<(Machine, usize)> {
    let (name, count) = text.split_once(':').unwrap_or((text, "1"));
    match count.parse() {
        Ok(count @ 1..=MAX_MACHINES) => Ok((Machine::built_in(name)?, count)),
        _ => bail!("the count after the colon must be from 1 to {MAX_MACHINES}"),
    }
}

fn machines(args: &Args) -> Result<Vec<Machines>> {
    let total: usize = args.machines.iter().map(|(_, count)| count).sum();
    ensure!(
        total <= MAX_MACHINES,
        "--machine adds {total} nodes, and the limit is {MAX_MACHINES}"
    );
    let built_in = args.machines.iter();
    let mut machines = Vec::from_iter(built_in.map(|(it, count)| Machines::new(it, *count)));
    for root in &args.roots {
        let source = MachineArgs {
            root: Some(root.clone()),
            machine: None,
        };
        machines.push(Machines::new(&source.load_with_cdi_gpus()?, 1));
    }
    Ok(machines)
}

/// Charts often name the namespace in some of their objects only.
fn only_namespace(files: &Manifests) -> Option<&str> {
    let named = BTreeSet::from_iter(files.objects().iter().filter_map(Object::namespace));
    named.first().copied().filter(|_| named.len() == 1)
}
