//! Waiting for a cluster to reach a state, or for the user.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Calls `check` until it succeeds. Its error should describe what it saw instead, since the last one is reported.
///
/// The pauses grow to a second, so that a long wait leaves the CPUs to the cluster.
pub fn wait_for<T>(
    what: &str,
    timeout: Duration,
    mut check: impl FnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + timeout;
    let mut pause = Duration::from_millis(50);
    loop {
        let last = match check() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let left = deadline.saturating_duration_since(Instant::now());
        anyhow::ensure!(
            !left.is_zero(),
            "timed out after {timeout:?} waiting for {what}; last state: {last:#}"
        );
        thread::sleep(pause.min(left));
        pause = (pause * 3 / 2).min(Duration::from_secs(1));
    }
}

/// Returns on Ctrl-C, SIGTERM or SIGHUP, so that the caller can drop its cluster and exit.
pub fn wait_for_interrupt() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).context("cannot catch Ctrl-C")?;
    signals.forever().next();
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::{bail, ensure};

    use super::*;

    #[test]
    fn the_first_success_is_returned() {
        let mut calls = 0;
        let result = wait_for("a second call", Duration::from_secs(60), || {
            calls += 1;
            ensure!(calls >= 2);
            Ok(calls)
        });
        assert_eq!(result.unwrap(), 2);
    }

    #[test]
    fn a_timeout_reports_the_last_state() {
        let result: Result<()> = wait_for("the pod", Duration::ZERO, || bail!("it is Pending"));
        assert_eq!(
            result.unwrap_err().to_string(),
            "timed out after 0ns waiting for the pod; last state: it is Pending"
        );
    }
}
