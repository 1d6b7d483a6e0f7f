//! The parent's side of a child process.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use crate::{Message, Request};

/// The subcommand on which the running program must call [`run_probe`](crate::run_probe) with its one argument.
pub const PROBE_COMMAND: &str = "nvml-probe";

/// A second process of this program, which has NVML loaded. Dropping this kills it, and does not wait.
#[derive(Debug)]
pub struct Probe {
    child: Arc<Mutex<Child>>,
    _lifeline: Option<ChildStdin>,
}

impl Probe {
    /// Another thread gives `deliver` each message, and drops it once the process is gone. One that is stuck in the
    /// kernel may outlast its kill.
    pub fn start(
        request: &Request,
        mut deliver: impl FnMut(Message) + Send + 'static,
    ) -> io::Result<Self> {
        // This path still leads to our own version when the file has been replaced.
        let mut child = Command::new("/proc/self/exe")
            .args([PROBE_COMMAND, &serde_json::to_string(request)?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = child.stdout.take().map(BufReader::new);
        let probe = Self {
            _lifeline: child.stdin.take(),
            child: Arc::new(Mutex::new(child)),
        };
        let child = probe.child.clone();
        thread::Builder::new().name("nvml".into()).spawn(move || {
            let mut has_answered = false;
            let lines = output.into_iter().flat_map(|it| it.split(b'\n'));
            for line in lines.map_while(Result::ok) {
                if let Ok(message) = serde_json::from_slice(&line) {
                    has_answered |= matches!(message, Message::Read(_) | Message::Failed(_));
                    deliver(message);
                }
            }
            let mut child = child.lock().unwrap_or_else(PoisonError::into_inner);
            let status = child.kill().and_then(|()| child.wait());
            if !has_answered {
                let status = status.map_or_else(|error| error.to_string(), |it| it.to_string());
                deliver(Message::Failed(format!(
                    "the process that loaded NVML has ended, with {status}"
                )));
            }
        })?;
        Ok(probe)
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // Whoever has the lock has killed it already.
        if let Ok(mut child) = self.child.try_lock() {
            let _ = child.kill();
        }
    }
}
