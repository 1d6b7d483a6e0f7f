//! The exporter as a daemon of its own, with a log and health pages.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kube::Client;
use numaloom_daemon::http::{self, Health};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::run::SOURCES;
use crate::{Exporter, Options, Problem, Report};

/// [`run`](crate::run), until `shutdown` completes. It logs each problem once when it arises, and serves `/healthz`,
/// `/readyz` and `/metrics` on `listener`. The objects stay when it stops.
pub async fn serve(
    exporter: Exporter,
    client: Client,
    options: Options,
    listener: Option<TcpListener>,
    shutdown: impl Future<Output = ()>,
) {
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(node = exporter.node_name, version, formats = ?options.formats, "starting");
    let parts = options.formats.iter().map(|format| format.kind());
    let status = Arc::new(Status {
        parts: watch::Sender::new(parts.chain([SOURCES]).map(|part| (part, None)).collect()),
        writes: Family::default(),
    });
    let exporting = crate::run(exporter, client, options, |report| status.take(report));
    tokio::select! {
        () = shutdown => {}
        _ = async { tokio::join!(exporting, http::serve(&status, listener)) } => {}
    }
}

struct Status {
    /// Each part's problems, once it has reported.
    parts: watch::Sender<BTreeMap<&'static str, Option<Vec<Problem>>>>,
    writes: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Status {
    fn take(&self, report: Report) {
        let (part, problems) = match report {
            Report::Problems(part, problems) => (part, problems),
            Report::Wrote(format) => {
                self.writes.get_or_create(&[("kind", format.kind())]).inc();
                return;
            }
        };
        let was_ready = self.unmet().is_empty();
        self.parts.send_modify(|parts| {
            let before = parts.remove(part).flatten().unwrap_or_default();
            for problem in problems.iter().filter(|problem| !before.contains(problem)) {
                tracing::warn!(reason = problem.reason, "{}", problem.message);
            }
            parts.insert(part, Some(problems));
        });
        if !was_ready && self.unmet().is_empty() {
            tracing::info!("ready");
        }
    }
}

impl Health for Status {
    fn unmet(&self) -> Vec<String> {
        let mut unmet = Vec::new();
        for (part, problems) in self.parts.borrow().iter() {
            match problems {
                None => unmet.push(format!("the {part}")),
                Some(problems) => unmet.extend(
                    (problems.iter().filter(|problem| problem.blocking))
                        .map(|problem| format!("the {part}: {}", problem.message)),
                ),
            }
        }
        unmet
    }

    fn remarks(&self) -> Vec<String> {
        let parts = self.parts.borrow();
        (parts.values().flatten().flatten())
            .filter(|problem| !problem.blocking)
            .map(|problem| format!("{}: {}", problem.reason, problem.message))
            .collect()
    }

    fn metrics(&self) -> Result<String, fmt::Error> {
        let ready = Gauge::<i64>::default();
        ready.set(self.unmet().is_empty().into());
        let mut registry = Registry::with_prefix("numaloom");
        registry.register("ready", "Whether every object is up to date", ready);
        registry.register(
            "topology_writes",
            "Writes of the node's objects",
            self.writes.clone(),
        );
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}
