//! Keeping one object equal to the topology, whichever of the two changes.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use numaloom_daemon::cluster::Backoff;
use numaloom_daemon::describe;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::Report;
use crate::{Outcome, Problem, PublishError, Publisher, Topology};

const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Two exporters that disagree about one node must not flood the API server.
const BETWEEN_REPAIRS: Duration = Duration::from_secs(1);
/// How often a Node that could not be read is asked for again.
const OWNER_RETRY: Duration = Duration::from_secs(60);

pub(super) async fn run(
    mut publisher: Publisher,
    mut wanted: watch::Receiver<Option<Topology>>,
    report: &impl Fn(Report),
) {
    let format = publisher.format;
    let tell =
        |problem: Option<Problem>| report(Report::Problems(format.kind(), Vec::from_iter(problem)));
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    let mut versions = None;
    let (mut repairing, mut next_repair) = (false, Instant::now());
    loop {
        let Some(topology) = until_known(&mut wanted).await else {
            return;
        };
        match publisher.publish(&topology).await {
            Ok(Outcome::Unchanged) => {}
            Ok(outcome) => {
                tracing::debug!(?outcome, repairing, "wrote the {format}");
                report(Report::Wrote(format));
                if repairing {
                    next_repair = Instant::now() + BETWEEN_REPAIRS;
                }
            }
            Err(error) => {
                tell(Some(problem(&error)));
                // The watch starts afresh with the next success, so it has no pause of its own to sit out.
                versions = None;
                backoff.pause().await;
                continue;
            }
        }
        backoff = Backoff::up_to(LONGEST_PAUSE);
        tell(publisher.unowned().map(|why| {
            let message =
                format!("the {format} is not made its Node's dependent, and may outlive it: {why}");
            Problem::remark("TopologyUnowned", message)
        }));

        let versions =
            versions.get_or_insert_with(|| watch_versions(&publisher, &topology.node_name));
        let disturbed = async {
            let ours = publisher.stored_version();
            while versions
                .next()
                .await
                .is_some_and(|seen| seen.as_deref() == ours)
            {}
        };
        repairing = tokio::select! {
            _ = wanted.changed() => false,
            () = disturbed => true,
            () = sleep(OWNER_RETRY), if publisher.unowned().is_some() => true,
        };
        if repairing {
            sleep_until(next_repair).await;
            publisher.forget();
        }
    }
}

async fn until_known(wanted: &mut watch::Receiver<Option<Topology>>) -> Option<Topology> {
    wanted.wait_for(Option::is_some).await.ok()?.clone()
}

/// Each version that the object gets. `None` means that it is gone, or that the watch has failed.
fn watch_versions(publisher: &Publisher, name: &str) -> BoxStream<'static, Option<String>> {
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut listed = None;
    let events = watcher::watcher(publisher.api.clone(), config).default_backoff();
    let versions = events.filter_map(move |event| {
        std::future::ready(match event {
            Ok(Event::Init) => {
                listed = None;
                None
            }
            Ok(Event::InitApply(object)) => {
                listed = object.metadata.resource_version;
                None
            }
            Ok(Event::InitDone) => Some(listed.take()),
            Ok(Event::Apply(object)) => Some(object.metadata.resource_version),
            Ok(Event::Delete(_)) | Err(_) => Some(None),
        })
    });
    versions.boxed()
}

fn problem(error: &PublishError) -> Problem {
    match error {
        PublishError::NoCrd(_) => Problem::blocking(
            "TopologyCRDMissing",
            format!("{error}; it comes with the scheduler that reads it, and is waited for"),
        ),
        _ => Problem::blocking("TopologyUnpublished", describe(error)),
    }
}
