//! Servers and their scratch folder, none of which outlive this process.
//!
//! Destructors do not run for a `static` or after a signal, so the kernel does the work: each server gets SIGKILL when
//! its parent ends, and a helper removes the folder when its pipe from us closes.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result, bail};

use crate::{files, target_dir, wait_for};

const LOG_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Sandbox {
    scratch: PathBuf,
    logs: PathBuf,
    servers: Mutex<Vec<(String, Child)>>,
    sweeper: Child,
}

impl Sandbox {
    pub(crate) fn new(kind: &str) -> Result<Self> {
        // In the system's temporary folder, since a socket's path must be short. It holds keys.
        let scratch = tempfile::Builder::new()
            .prefix(&format!("numaloom-{kind}-"))
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot create a temporary folder")?;
        let all_logs = target_dir().join("testbed");
        remove_old_logs(&all_logs);
        let logs = all_logs.join(scratch.path().file_name().unwrap_or_default());
        files::make_folder(&logs)?;
        let sweeper = Command::new("sh")
            .arg("-c")
            // A dying server may still add a file, hence the second try.
            .arg(r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#)
            .arg(scratch.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot start sh")?;
        Ok(Self {
            scratch: scratch.keep(),
            logs,
            servers: Mutex::default(),
            sweeper,
        })
    }

    pub(crate) fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub(crate) fn logs(&self) -> &Path {
        &self.logs
    }

    /// Starts a server in the scratch folder, with its output in `<name>.log`.
    pub(crate) fn start(&self, name: &str, program: &Path, args: &[impl AsRef<str>]) -> Result<()> {
        let log = files::create(&self.log_of(name))?;
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig", "KILL"])
            .arg(program)
            .args(args.iter().map(AsRef::as_ref))
            .current_dir(&self.scratch)
            // Proxy settings and the like must not send a server anywhere but loopback.
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("TMPDIR", &self.scratch)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            // Ctrl-C is for the parent, which may still want the servers while it cleans up.
            .process_group(0);
        let child = spawn_from_lasting_thread(command)
            .with_context(|| format!("cannot start {name} through setpriv"))?;
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        servers.push((name.to_owned(), child));
        Ok(())
    }

    /// Like [`wait_for`], but gives up as soon as a server has ended.
    pub(crate) fn wait_for<T>(
        &self,
        what: &str,
        timeout: Duration,
        mut check: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        wait_for(what, timeout, || match self.check_servers() {
            Ok(()) => check().map(Ok),
            Err(ended) => Ok(Err(ended)),
        })
        .flatten()
        .with_context(|| format!("see the logs in {}", self.logs.display()))
    }

    fn check_servers(&self) -> Result<()> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, child) in servers.iter_mut() {
            if let Some(status) = child.try_wait()? {
                let log = files::tail(&self.log_of(name));
                bail!("{name} ended ({status}):\n{log}");
            }
        }
        Ok(())
    }

    fn log_of(&self, name: &str) -> PathBuf {
        self.logs.join(format!("{name}.log"))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let servers = self.servers.get_mut();
        for (_, child) in servers.unwrap_or_else(PoisonError::into_inner) {
            // These fail only for a server that has gone already.
            let _ = child.kill();
            let _ = child.wait();
        }
        // Waiting closes its pipe.
        let _ = self.sweeper.wait();
        if thread::panicking() {
            eprintln!("logs are in {}", self.logs.display());
        }
    }
}

/// The parent-death signal fires when the spawning *thread* ends, and a test's thread ends with the test.
pub(crate) fn spawn_from_lasting_thread(command: Command) -> Result<Child> {
    type Request = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel::<Request>();
        thread::spawn(move || {
            for (mut command, reply) in requests {
                let _ = reply.send(command.spawn());
            }
        });
        sender
    });
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply))?;
    Ok(child.recv()??)
}

fn remove_old_logs(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LOG_LIFETIME)) {
            // Another run may be removing it too.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// Distinct loopback ports that nothing listens on now.
pub(crate) fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let mut held = Vec::new();
    let mut ports = [0; N];
    for port in &mut ports {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_outlives_the_thread_that_started_it_but_not_the_sandbox() {
        let sandbox = Sandbox::new("test").unwrap();
        // It answers only once the thread below has ended.
        let script = "until [ -e ask ]; do sleep 0.01; done; touch answer; exec sleep 600";
        thread::scope(|scope| {
            let starter = scope.spawn(|| sandbox.start("sh", Path::new("sh"), &["-c", script]));
            starter.join().unwrap().unwrap();
        });
        let scratch = sandbox.scratch().to_owned();
        files::write(&scratch.join("ask"), "").unwrap();
        let answered = || files::read(&scratch.join("answer"));
        sandbox
            .wait_for("an answer", Duration::from_secs(60), answered)
            .unwrap();

        let process = format!("/proc/{}", sandbox.servers.lock().unwrap()[0].1.id());
        drop(sandbox);
        assert!(!Path::new(&process).exists());
        assert!(!scratch.exists());
    }

    #[test]
    fn a_wait_ends_with_the_last_words_of_a_server_that_died() {
        let sandbox = Sandbox::new("test").unwrap();
        let script = ["-c", "echo unknown flag >&2; exit 3"];
        sandbox.start("etcd", Path::new("sh"), &script).unwrap();
        let result: Result<()> = sandbox.wait_for("etcd", Duration::from_secs(60), || bail!("no"));
        assert_eq!(
            result.unwrap_err().root_cause().to_string(),
            "etcd ended (exit status: 3):\nunknown flag"
        );
    }
}
