//! `-o`, and all that a command writes to stdout and stderr.

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Debug, clap::Args)]
pub(crate) struct OutputArgs {
    /// How to print the report
    #[arg(short = 'o', long = "output", value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Prints styled text. The styles are dropped unless stdout is a terminal and `NO_COLOR` is unset.
pub(crate) fn text(report: &str) -> Result<()> {
    match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => {
            write(anstream::adapter::strip_str(report).to_string().as_bytes())
        }
        _ => write(report.as_bytes()),
    }
}

pub(crate) fn json(report: &impl Serialize) -> Result<()> {
    let mut json = serde_json::to_vec_pretty(report).context("cannot encode the report")?;
    json.push(b'\n');
    write(&json)
}

/// A reader that has seen enough, such as `head`, is no error and leaves the exit status alone.
fn write(report: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(report).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}

pub(crate) fn error(error: &anyhow::Error) {
    complain("", error);
}

pub(crate) fn warning(error: &anyhow::Error) {
    complain("warning: ", error);
}

fn complain(label: &str, error: &anyhow::Error) {
    let causes = format!("{error:#}");
    let lines: Vec<String> = causes.lines().map(printable).collect();
    // With stderr gone there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "numaloom: {label}{}", lines.join("\n"));
}

/// Escapes control characters, so that text from a file cannot steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            printable.extend(character.escape_debug());
        } else {
            printable.push(character);
        }
    }
    printable
}
