//! kubectl's habits on the command line: running as its plugin, flags before the command, and completion.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Command};
use clap_complete::Shell;

use crate::output;

/// kubectl runs this name for `kubectl numaloom`.
const PLUGIN: &str = "kubectl-numaloom";
/// And this one to complete the words that follow.
const COMPLETER: &str = "kubectl_complete-numaloom";

/// kubectl takes these anywhere. Each has a value.
const MOVABLE: [&str; 6] = [
    "--kubeconfig",
    "--context",
    "--namespace",
    "-n",
    "--output",
    "-o",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The shell to print a script for
    shell: Shell,
}

pub(crate) fn completions(args: &Args, mut cli: Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "numaloom", &mut script);
    output::text(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}

fn is_called(name: &str) -> bool {
    (env::args_os().next()).is_some_and(|path| Path::new(&path).ends_with(name))
}

/// The command, as the user has typed it.
pub(crate) fn program() -> &'static str {
    match is_called(PLUGIN) {
        true => "kubectl numaloom",
        false => "numaloom",
    }
}

/// The process's arguments, with the command moved in front of kubectl's flags.
pub(crate) fn arguments() -> Vec<OsString> {
    let mut words: Vec<_> = env::args_os().collect();
    let mut command = 1;
    while let Some(word) = words.get(command).and_then(|it| it.to_str()) {
        let has_value = |flag: &&str| word.starts_with(flag);
        command += match word {
            _ if MOVABLE.contains(&word) => 2,
            "-A" | "--all-namespaces" => 1,
            _ if MOVABLE.iter().any(has_value) => 1,
            _ => break,
        };
    }
    if let Some(front) = words.get_mut(1..=command) {
        front.rotate_right(1);
    }
    words
}

/// Answers kubectl, if it has asked for the ways to go on with a command line.
pub(crate) fn complete(cli: impl FnOnce() -> Command) -> Option<Result<ExitCode>> {
    if !is_called(COMPLETER) {
        return None;
    }
    let words = env::args_os().skip(1);
    let words = Vec::from_iter(words.map(|it| it.to_string_lossy().into_owned()));
    let (typed, before) = words.split_last().map_or(("", &[][..]), |(a, b)| (a, b));
    let mut lines = candidates(&cli(), before, typed);
    lines.retain(|it| it.starts_with(typed));
    // The last line tells the shell whether to offer files as well.
    lines.push(if lines.is_empty() { ":0\n" } else { ":4\n" }.to_owned());
    Some(output::text(&lines.join("\n")).map(|()| ExitCode::SUCCESS))
}

fn candidates(cli: &Command, before: &[String], typed: &str) -> Vec<String> {
    let Some(command) = before.iter().find_map(|it| cli.find_subcommand(it)) else {
        let commands = cli.get_subcommands().filter(|it| !it.is_hide_set());
        return commands.map(|it| it.get_name().to_owned()).collect();
    };
    let names = |arg: &Arg| {
        let long = arg.get_long().map(|it| format!("--{it}"));
        long.into_iter()
            .chain(arg.get_short().map(|it| format!("-{it}")))
    };
    let awaits_value = |arg: &&Arg| {
        arg.get_action().takes_values() && names(arg).any(|it| before.last() == Some(&it))
    };
    let values = |arg: &Arg| {
        Vec::from_iter((arg.get_possible_values().iter()).map(|it| it.get_name().to_owned()))
    };
    match command.get_arguments().find(awaits_value) {
        Some(arg) => values(arg),
        None if typed.starts_with('-') => command.get_arguments().flat_map(names).collect(),
        None => command.get_positionals().flat_map(values).collect(),
    }
}
