//! `numaloom account`.
//!
//! ```text
//! files, or live ──► Manifests ──► pods ────┐
//!                              └─► Inventory ┴─► claims ──► Account ──► table, json
//! ```

mod claims;
mod estimate;
mod inventory;
mod json;
mod live;
mod notes;
mod pods;
mod requests;
mod sums;
mod table;
mod wanted;

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use numaloom_accounting::Quantity;
use numaloom_manifests::{Manifests, Object};

use self::inventory::Inventory;
use self::sums::Account;
use crate::cluster_args::ClusterArgs;
use crate::output::{self, Format, OutputArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A pod in the cluster
    #[arg(required_unless_present = "files", conflicts_with = "files")]
    pod: Option<String>,

    /// Read this file, folder or - (standard input), and no cluster. It may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// The node's memory, such as 512Gi, for OOM scores [default: that of the pod's Node]
    #[arg(long, value_name = "QUANTITY", value_parser = positive_bytes)]
    node_memory: Option<NonZeroU64>,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let manifests = match &args.pod {
        Some(pod) => live::fetch(&args.cluster, pod)?,
        None => Manifests::read(&args.files)?,
    };
    for origin in manifests.skipped() {
        output::warning(&anyhow!(
            "{origin}: skipped, since it is not a Kubernetes object"
        ));
    }
    let namespace = args.cluster.namespace.as_deref();
    let inventory = Inventory::new(&manifests, namespace)?;
    let accounts = (pods::find(&manifests, namespace)?.into_iter())
        .map(|subject| Account::of(subject, &inventory, args.node_memory))
        .collect::<Result<Vec<_>>>()?;
    if accounts.is_empty() {
        let kinds = BTreeSet::from_iter(manifests.objects().iter().map(Object::kind));
        let others = match kinds.len() {
            0 => String::new(),
            _ => format!(", only {kinds:?}"),
        };
        bail!("found no Pod or workload in {:?}{others}", args.files);
    }

    match args.output.format {
        Format::Text => output::text(&Vec::from_iter(accounts.iter().map(table::draw)).join("\n"))?,
        Format::Json => {
            // Whoever picks out the totals does not see the notes.
            for account in &accounts {
                for gap in notes::gaps(account) {
                    output::warning(&account.subject.object.error(gap).into());
                }
            }
            output::json(&Vec::from_iter(accounts.iter().map(json::Report::new)))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn positive_bytes(text: &str) -> Result<NonZeroU64> {
    let bytes = text.parse::<Quantity>()?.to_units();
    (bytes.and_then(NonZeroU64::new)).ok_or_else(|| anyhow!("it must be above 0"))
}

/// Gives an error of the arithmetic the file and line of the object that was being counted.
fn blame(object: &Object, error: &numaloom_accounting::Error) -> anyhow::Error {
    let (kind, _) = error.object().split_once(' ').unwrap_or_default();
    if kind.eq_ignore_ascii_case(object.kind()) {
        let problem = format_args!("{}: {}", error.field(), error.kind());
        object.error(problem).into()
    } else {
        object.error(error).into()
    }
}
