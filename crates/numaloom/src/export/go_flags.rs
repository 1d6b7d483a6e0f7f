//! What a manifest written for a Go program may pass: pflag's forms of values, and klog's flags.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command};
use numaloom_accounting::Quantity;
use tracing_subscriber::filter::LevelFilter;

use crate::output;

const KLOG_SWITCHES: [&str; 7] = [
    "add-dir-header",
    "alsologtostderr",
    "legacy-stderr-threshold-behavior",
    "logtostderr",
    "one-output",
    "skip-headers",
    "skip-log-headers",
];
const KLOG_OPTIONS: [&str; 8] = [
    "alsologtostderrthreshold",
    "log-backtrace-at",
    "log-dir",
    "log-file",
    "log-file-max-size",
    "log-flush-frequency",
    "stderrthreshold",
    "vmodule",
];

/// klog's flags, of which only `-v` has an effect, and words that are no flags at all.
#[derive(Debug)]
pub(super) struct Tolerated {
    verbosity: u32,
    words: Vec<OsString>,
}

impl Tolerated {
    pub(super) fn log_level(&self) -> LevelFilter {
        match self.verbosity {
            0..=3 => LevelFilter::INFO,
            4..=5 => LevelFilter::DEBUG,
            _ => LevelFilter::TRACE,
        }
    }

    /// A Go program ignores such words. Volcano's manifest has a redirection that no shell ever sees.
    pub(super) fn warn_of_words(&self) {
        for word in self.words.iter().filter(|word| *word != "2>&1") {
            output::warning(&anyhow!(
                "the argument {word:?} is ignored; a switch takes its value after =, as in --enable-pod-resource=false"
            ));
        }
    }
}

impl clap::Args for Tolerated {
    fn augment_args(command: Command) -> Command {
        let ignored = |name| Arg::new(name).long(name).hide(true);
        let verbosity = Arg::new("v")
            .short('v')
            .long("v")
            .value_name("LEVEL")
            .value_parser(clap::value_parser!(u32))
            .help("From 4 it logs each write, and from 6 its requests. klog's other flags are ignored");
        let words = Arg::new("words")
            .action(ArgAction::Append)
            .value_parser(clap::value_parser!(OsString))
            .hide(true);
        let is_switch = |arg: &Arg| matches!(arg.get_action(), ArgAction::SetTrue);
        command
            .mut_args(|arg| if is_switch(&arg) { switch(arg) } else { arg })
            .args([verbosity, words])
            .args(KLOG_SWITCHES.map(|name| switch(ignored(name))))
            .args(KLOG_OPTIONS.map(ignored))
            .args_override_self(true)
            .mut_args(with_underscores)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Tolerated {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let words = matches.get_many::<OsString>("words").into_iter().flatten();
        Ok(Self {
            verbosity: matches.get_one("v").copied().unwrap_or_default(),
            words: words.cloned().collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

/// Kubernetes' programs take `--log_dir` for `--log-dir`.
fn with_underscores(arg: Arg) -> Arg {
    match arg.get_long().filter(|name| name.contains('-')) {
        Some(name) => {
            // clap wants names that last, and they are made once.
            let alias: &'static str = name.replace('-', "_").leak();
            arg.alias(alias)
        }
        None => arg,
    }
}

/// `--flag` or `--flag=false`. It never takes the next word.
fn switch(arg: Arg) -> Arg {
    arg.action(ArgAction::Set)
        .value_name("BOOL")
        .value_parser(BoolishValueParser::new())
        .hide_possible_values(true)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
}

/// An empty value means that the flag is not set.
pub(super) fn path(value: &Option<OsString>) -> Option<PathBuf> {
    value
        .as_ref()
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    match text.parse::<kube::core::Duration>() {
        Ok(period) if !period.is_negative() && period != Duration::ZERO => Ok(period.into()),
        _ => Err(
            "it must be a duration above zero with its unit, such as 3s, 500ms or 1m30s".to_owned(),
        ),
    }
}

/// `cpu=200m,memory=500Mi`.
#[derive(Clone, Debug)]
pub(super) struct Amounts(pub(super) Vec<(String, Quantity)>);

pub(super) fn amounts(text: &str) -> Result<Amounts, String> {
    let amount = |pair: &str| {
        let (name, amount) = (pair.split_once('='))
            .ok_or_else(|| format!("{pair:?} is not of the form cpu=200m"))?;
        match amount.trim().parse() {
            Ok(amount) if amount >= Quantity::ZERO => Ok((name.trim().to_owned(), amount)),
            Ok(amount) => Err(format!("{amount} is negative")),
            Err(error) => Err(format!("{error}")),
        }
    };
    let pairs = text.split(',').filter(|pair| !pair.trim().is_empty());
    pairs.map(amount).collect::<Result<_, _>>().map(Amounts)
}
