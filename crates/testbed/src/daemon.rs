//! One of numaloom's daemons, as a process on this machine.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::command::Run;
use crate::sandbox::spawn_from_lasting_thread;
use crate::{files, wait_for};

const PATIENCE: Duration = Duration::from_secs(60);

/// One daemon and its folder. It is killed when this is dropped, or when this process ends.
pub struct Daemon<Role> {
    pub(crate) role: Role,
    binary: PathBuf,
    args: Vec<OsString>,
    child: Option<Child>,
    folder: TempDir,
}

impl<Role> Daemon<Role> {
    pub(crate) fn of(
        role: Role,
        binary: &Path,
        command: &[&str],
        kubeconfig: &Path,
    ) -> Result<Self> {
        let mut daemon = Self {
            role,
            binary: binary.to_owned(),
            args: command.iter().map(OsString::from).collect(),
            child: None,
            folder: TempDir::new()?,
        };
        daemon
            .flag("--kubeconfig", kubeconfig)
            .flag("--listen", "127.0.0.1:0");
        Ok(daemon)
    }

    /// Adds a flag that takes no value, for the next start.
    pub fn switch(&mut self, name: &str) -> &mut Self {
        self.args.push(name.into());
        self
    }

    /// Adds a flag for the next start.
    pub fn flag(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.args.extend([name.into(), value.as_ref().to_owned()]);
        self
    }

    /// A path in its folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Kills it if it runs, and starts it again on the same folders. It returns at once.
    pub fn spawn(&mut self) -> Result<()> {
        self.kill();
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig", "KILL"])
            .arg(&self.binary)
            .args(&self.args);
        command.stderr(files::create(&self.path("log"))?);
        self.child = Some(spawn_from_lasting_thread(command).context("cannot start numaloom")?);
        Ok(())
    }

    /// Like [`spawn`](Self::spawn), but returns once it is ready.
    pub fn start(&mut self) -> Result<()> {
        self.spawn()?;
        self.wait_until_ready()
    }

    /// Waits until `/readyz` says so.
    pub fn wait_until_ready(&self) -> Result<()> {
        self.wait_for_page("/readyz", "200 OK").map(drop)
    }

    /// Waits until the answer for `path`, headers included, has `text`. Returns that answer.
    pub fn wait_for_page(&self, path: &str, text: &str) -> Result<String> {
        wait_for(&format!("{path} to say {text:?}"), PATIENCE, || {
            let page = self.get(path)?;
            ensure!(page.contains(text), "{page}\n{}", self.log());
            Ok(page)
        })
    }

    /// Its answer for `path`, headers included.
    pub fn get(&self, path: &str) -> Result<String> {
        let log = self.log();
        let address = log
            .lines()
            .find_map(|line| line.split_once("listening address="))
            .with_context(|| format!("it does not listen:\n{log}"))?
            .1;
        let mut stream = TcpStream::connect(address).with_context(|| log.clone())?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut page = String::new();
        stream.read_to_string(&mut page)?;
        Ok(page)
    }

    /// What it has printed since it last started.
    pub fn log(&self) -> String {
        files::read_text(&self.path("log")).unwrap_or_default()
    }

    /// Its process id, while it runs.
    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    /// Sends it SIGTERM, and waits for it to end.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        let mut child = self.child.take().context("it does not run")?;
        Command::new("sh")
            .args(["-c", &format!("kill {}", child.id())])
            .read()?;
        Ok(child.wait()?)
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Both fail only if it has ended already.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl<Role> Drop for Daemon<Role> {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("the log of {:?}:\n{}", self.args[0], self.log());
        }
    }
}
