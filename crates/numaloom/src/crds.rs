//! `numaloom crds`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;

use crate::output;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// How to print them
    #[arg(short = 'o', long = "output", value_enum, default_value = "yaml")]
    format: Encoding,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Encoding {
    /// One document each
    Yaml,
    /// One List
    Json,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let definitions = numaloom_crds::definitions();
    match args.format {
        Encoding::Json => {
            output::json(&json!({"apiVersion": "v1", "kind": "List", "items": definitions}))?
        }
        Encoding::Yaml => {
            let yaml = serde_saphyr::to_string_multiple(&definitions);
            output::text(&yaml.context("cannot encode the definitions")?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
