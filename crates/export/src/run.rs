//! The exporter's loops: one follows the node, and one for each format follows that and the API server.

mod follow;
mod keep;

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use kube::Client;
use tokio::sync::watch;

use crate::{Exporter, Format, Problem, Publisher, Supplied};

/// The part that reads the node. The others are named after their formats.
pub(crate) const SOURCES: &str = "topology";

/// What [`run`] publishes, and when.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The objects to keep up to date.
    pub formats: Vec<Format>,
    /// How often every source is read when nothing prompts it.
    pub period: Duration,
    /// Stands in for sysfs and the kubelet's settings, and adds claims.
    pub supplied: Option<watch::Receiver<Supplied>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            formats: vec![Format::Numatopology],
            period: Duration::from_secs(3),
            supplied: None,
        }
    }
}

/// What [`run`] tells its caller.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Report {
    /// All that is wrong with the named part now, in place of what was said of it before. It may be a repeat.
    Problems(&'static str, Vec<Problem>),
    /// An object was created or updated.
    Wrote(Format),
}

/// Keeps the node's objects up to date until it is dropped. Whatever is missing or broken is reported and waited for,
/// and the last good objects stay meanwhile.
///
/// It needs `watch` on the objects, beside what a [`Publisher`] needs.
pub async fn run(
    exporter: Exporter,
    client: Client,
    options: Options,
    report: impl Fn(Report) + Sync,
) -> Infallible {
    let topology = watch::Sender::new(None);
    let keepers = options.formats.iter().map(|format| {
        let publisher = Publisher::new(client.clone(), *format);
        keep::run(publisher, topology.subscribe(), &report)
    });
    let follower = follow::run(exporter, &options, &topology, &report);
    tokio::join!(follower, join_all(keepers)).0
}
