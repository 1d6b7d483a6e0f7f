//! `numaloom account`.
//!
//! ```text
//! files, or live ──► Manifests ──► pods ────┐
//!                              └─► Inventory ┴─► claims ──► Account ──► table, json
//! ```

mod claims;
mod estimate;
mod json;
mod notes;
mod pods;
mod sums;
mod table;

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use numaloom_accounting::Quantity;
use numaloom_manifests::{Manifests, Object};

use self::sums::Account;
use crate::cluster_args::ClusterArgs;
use crate::input;
use crate::input::inventory::Inventory;
use crate::input::live::Live;
use crate::input::wanted::wanted;
use crate::output::{self, OutputArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A pod in the cluster
    #[arg(required_unless_present_any = ["files", "all_namespaces"], conflicts_with_all = ["files", "all_namespaces"])]
    pod: Option<String>,

    /// Read this file, folder or - (standard input), and no cluster. It may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// Show every pod in the cluster that has claims
    #[arg(short = 'A', long, conflicts_with = "files")]
    all_namespaces: bool,

    /// The node's memory, such as 512Gi, for OOM scores [default: that of the pod's Node]
    #[arg(long, value_name = "QUANTITY", value_parser = positive_bytes)]
    node_memory: Option<NonZeroU64>,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let manifests = read(args)?;
    let namespace = args.cluster.namespace.as_deref();
    let inventory = Inventory::new(&manifests, namespace)?;
    let accounts = (pods::find(&manifests, namespace)?.into_iter())
        .filter(|subject| !args.all_namespaces || !wanted(&subject.pod).is_empty())
        .map(|subject| Account::of(subject, &inventory, args.node_memory))
        .collect::<Result<Vec<_>>>()?;
    if accounts.is_empty() && !args.all_namespaces {
        return Err(input::no_pods(&args.files, &manifests));
    }

    if args.output.is_data() {
        // Whoever picks out the totals does not see the notes.
        for account in &accounts {
            for gap in notes::gaps(account) {
                output::warning(&account.subject.object.error(gap).into());
            }
        }
    }
    args.output.print(
        || match accounts.as_slice() {
            [] => "No pod has claims.\n".to_owned(),
            _ => Vec::from_iter(accounts.iter().map(table::draw)).join("\n"),
        },
        || Vec::from_iter(accounts.iter().map(json::Report::new)),
    )?;
    Ok(ExitCode::SUCCESS)
}

fn read(args: &Args) -> Result<Manifests> {
    if let Some(pod) = &args.pod {
        let (mut live, pod) = Live::with_pod(&args.cluster, pod)?;
        live.add_claims_of(&pod)?;
        Ok(live.manifests)
    } else if args.all_namespaces {
        let mut live = Live::connect(&args.cluster)?;
        live.add_everything()?;
        Ok(live.manifests)
    } else {
        input::read_files(&args.files)
    }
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
