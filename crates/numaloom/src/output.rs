//! `-o`, and all that a command writes to stdout and stderr.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::progress;

#[derive(Debug, clap::Args)]
pub(crate) struct OutputArgs {
    /// How to print the report; wide is text with nothing abridged
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        value_enum,
        default_value_t
    )]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Wide,
    Json,
    Yaml,
}

impl OutputArgs {
    /// Whether a program reads the report.
    pub(crate) fn is_data(&self) -> bool {
        matches!(self.format, Format::Json | Format::Yaml)
    }

    /// How many things to list, where the text has room for `few`.
    pub(crate) fn at_most(&self, few: usize) -> usize {
        match self.format {
            Format::Text => few,
            _ => usize::MAX,
        }
    }

    /// Makes the form of the report that was asked for, and prints it.
    pub(crate) fn print<T: Serialize>(
        &self,
        for_people: impl FnOnce() -> String,
        for_programs: impl FnOnce() -> T,
    ) -> Result<()> {
        match self.format {
            Format::Text | Format::Wide => text(&for_people()),
            Format::Json => json(&for_programs()),
            Format::Yaml => {
                let yaml = serde_saphyr::to_string(&for_programs());
                let yaml = yaml.context("cannot encode the report")?;
                write(|stdout| stdout.write_all(yaml.as_bytes()))
            }
        }
    }
}

/// Freeing a large cluster piece by piece takes a good part of the time that reading it did.
pub(crate) fn kept_until_exit<'a, T: 'a>(value: T) -> &'a mut T {
    Box::leak(Box::new(value))
}

/// The exit status for an answer that is yes or no.
pub(crate) fn answer(is_yes: bool) -> ExitCode {
    match is_yes {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}

/// Prints styled text. The styles are dropped unless stdout is a terminal and `NO_COLOR` is unset.
pub(crate) fn text(report: &str) -> Result<()> {
    write(|stdout| match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => write!(stdout, "{}", anstream::adapter::strip_str(report)),
        _ => stdout.write_all(report.as_bytes()),
    })
}

pub(crate) fn json(report: &impl Serialize) -> Result<()> {
    write(|stdout| {
        serde_json::to_writer_pretty(&mut *stdout, report)?;
        stdout.write_all(b"\n")
    })
}

/// A reader that has seen enough, such as `head`, is no error and leaves the exit status alone.
fn write(report: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match report(&mut stdout).and_then(|()| stdout.flush()) {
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
    progress::suspend(|| {
        let _ = writeln!(io::stderr(), "numaloom: {label}{}", lines.join("\n"));
    });
}

/// Escapes control characters, so that text from a file cannot steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        // These would turn the rest of the line around.
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            printable.extend(character.escape_debug());
        } else {
            printable.push(character);
        }
    }
    printable
}
