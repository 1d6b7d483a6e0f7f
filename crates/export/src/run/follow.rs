//! Reading the node again whenever it changes.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::time::Duration;

use numaloom_daemon::describe;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::{Options, Report, SOURCES};
use crate::changes::{Changes, Seen};
use crate::{Error, Exporter, Problem, Supplied, Topology};

/// Keeps a deadline within what a clock can hold.
const LONGEST_PERIOD: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) async fn run(
    mut exporter: Exporter,
    options: &Options,
    topology: &watch::Sender<Option<Topology>>,
    report: &impl Fn(Report),
) -> Infallible {
    let mut supplied = options.supplied.clone();
    let mut files = Files::new();
    let mut next_rescan = Instant::now();
    loop {
        let rescan = next_rescan <= Instant::now();
        if let Some(supplied) = &mut supplied {
            exporter.reader.supplied = Some(supplied.borrow_and_update().clone());
        }
        files.catch_up(&exporter);
        let facts = exporter.reader.read(rescan).await;
        if rescan {
            next_rescan = Instant::now() + options.period.min(LONGEST_PERIOD);
        }
        let meanwhile = files.catch_up(&exporter);

        let outcome = match files.changes.as_mut().and_then(Changes::being_written) {
            // Most writers finish at once, and are not worth a word.
            Some(file) => rescan.then_some(Err(Error::BeingWritten(file))),
            None if meanwhile.in_place => None,
            None => Some(facts.and_then(|facts| exporter.refresh_from(&facts))),
        };
        if let Some(outcome) = outcome {
            if let Ok(true) = outcome {
                topology.send_replace(exporter.topology().cloned());
            }
            let failure = outcome.err().map(|error| {
                let message = format!("{}; nothing new is published meanwhile", describe(&error));
                Problem::blocking("TopologyUnreadable", message)
            });
            let remarks = exporter.remarks().chain(&files.remark).cloned();
            report(Report::Problems(
                SOURCES,
                failure.into_iter().chain(remarks).collect(),
            ));
        }
        if !meanwhile.changed {
            tokio::select! {
                () = files.next() => {}
                () = next_supply(&mut supplied) => {}
                () = sleep_until(next_rescan) => {}
            }
        }
    }
}

async fn next_supply(supplied: &mut Option<watch::Receiver<Supplied>>) {
    if let Some(supplied) = supplied
        && supplied.changed().await.is_ok()
    {
        return;
    }
    pending().await
}

/// The watch on the files, which a node that has run out of inotify instances must do without.
struct Files {
    changes: Option<Changes>,
    remark: Option<Problem>,
}

impl Files {
    fn new() -> Self {
        Self {
            changes: None,
            remark: None,
        }
    }

    /// Says what has happened since the last call. A file that was not watched until now may have changed.
    fn catch_up(&mut self, exporter: &Exporter) -> Seen {
        let seen = self.try_to_catch_up(exporter);
        self.remark = seen.as_ref().err().map(|error| {
            let message = format!(
                "cannot watch the kubelet's files, so changes show only at each check: {error}; \
                 the sysctls fs.inotify.max_user_instances and max_user_watches set the limits"
            );
            Problem::remark("FilesUnwatched", message)
        });
        seen.unwrap_or_default()
    }

    fn try_to_catch_up(&mut self, exporter: &Exporter) -> io::Result<Seen> {
        let mut changes = self.changes.take().map_or_else(Changes::new, Ok)?;
        let mut seen = changes.seen();
        seen.changed |= changes.watch(&exporter.reader.paths(), &exporter.reader.pod_folders)?;
        self.changes = Some(changes);
        Ok(seen)
    }

    async fn next(&mut self) {
        match &mut self.changes {
            Some(changes) => changes.next().await,
            None => pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Sources;

    #[tokio::test]
    async fn the_removal_of_a_pinned_pods_folder_is_a_change_and_its_contents_are_not() {
        let root = tempfile::tempdir().unwrap();
        let sources = Sources::with_kubelet_dir(root.path(), root.path());
        let state = r#"{"policyName":"static","defaultCpuSet":"0","entries":{"uid":{"main":"1"}}}"#;
        fs::write(&sources.cpu_manager_state, state).unwrap();
        let pod = root.path().join("pods/uid");
        fs::create_dir_all(&pod).unwrap();
        let (mut exporter, mut files) = (Exporter::new("node", sources).unwrap(), Files::new());
        exporter.reader.supplied = Some(Supplied::default());
        exporter.reader.read(true).await.unwrap();
        files.catch_up(&exporter);

        fs::create_dir(pod.join("volumes")).unwrap();
        assert!(!files.catch_up(&exporter).changed);
        fs::remove_dir_all(&pod).unwrap();
        assert!(files.catch_up(&exporter).changed);
    }
}
