//! Runs programs to their end, with errors that show the command and what it said.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

pub(crate) trait Run {
    /// Feeds the program `input` and returns its standard output.
    fn pipe(&mut self, input: &[u8]) -> Result<String>;

    /// Returns the program's standard output.
    fn read(&mut self) -> Result<String> {
        self.pipe(&[])
    }
}

impl Run for Command {
    fn pipe(&mut self, input: &[u8]) -> Result<String> {
        let mut child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start `{}`", describe(self)))?;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // A program that stops reading early explains itself through its exit status.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output()
        })?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success(),
            "`{}` failed ({}):\n{stdout}{}",
            describe(self),
            output.status,
            String::from_utf8_lossy(&output.stderr).trim_end(),
        );
        Ok(stdout.into_owned())
    }
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program());
    let name = program.file_name().unwrap_or_default();
    let words: Vec<_> = std::iter::once(name)
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    words.join(" ")
}

/// Looks on `PATH`, and in the `sbin` folders that an ordinary user's `PATH` may lack.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

fn is_root() -> Result<bool> {
    let process = fs::metadata("/proc/self").context("cannot read /proc/self")?;
    Ok(process.uid() == 0)
}

/// A command that runs `program` as root, through sudo unless we are root already.
pub(crate) fn as_root(program: &str) -> Result<Command> {
    if is_root()? {
        return Ok(Command::new(program));
    }
    let sudo = find_program("sudo")
        .with_context(|| format!("{program} must run as root here, and sudo is not installed"))?;
    let mut command = Command::new(sudo);
    command.arg(program);
    Ok(command)
}

/// The SHA-256 of `bytes`, in hex. The system's tool is many times faster than a hash built without optimization.
pub(crate) fn sha256(bytes: &[u8]) -> Result<String> {
    let line = Command::new("sha256sum").pipe(bytes)?;
    let digest = line.get(..64).context("sha256sum printed no digest")?;
    Ok(digest.to_owned())
}
