//! How the controller explains itself: readiness and metrics.

use std::fmt;
use std::time::Duration;

use numaloom_api::Mode;
use numaloom_daemon::http::Health;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Controller;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Cluster,
    Certificate,
}

impl fmt::Display for Need {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Cluster => "the cluster's claims, classes and slices",
            Self::Certificate => "the webhook's certificate",
        })
    }
}

pub(crate) struct Metrics {
    admissions: Family<[(&'static str, &'static str); 1], Counter>,
    admission_seconds: Histogram,
    pub(crate) leader: Gauge,
    pub(crate) certificate_loads: Counter,
    pub(crate) status_writes: Counter,
    pub(crate) evictions: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self {
            admissions: Family::default(),
            admission_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 15)),
            leader: Gauge::default(),
            certificate_loads: Counter::default(),
            status_writes: Counter::default(),
            evictions: Counter::default(),
        }
    }

    pub(crate) fn admission(&self, outcome: &'static str, took: Duration) {
        self.admissions.get_or_create(&[("outcome", outcome)]).inc();
        self.admission_seconds.observe(took.as_secs_f64());
    }
}

impl Health for Controller {
    fn unmet(&self) -> Vec<String> {
        self.readiness.unmet()
    }

    fn remarks(&self) -> Vec<String> {
        let line = |record: numaloom_api::ModeRecord| {
            format!("accounting is {}: {}", record.mode, record.reason)
        };
        self.index.record().map(line).into_iter().collect()
    }

    fn metrics(&self) -> Result<String, fmt::Error> {
        let (metrics, mut registry) = (&self.metrics, Registry::with_prefix("numaloom"));
        let (ready, modes) = (<Gauge>::default(), Family::<_, Gauge>::default());
        ready.set(self.unmet().is_empty().into());
        for mode in [Mode::Native, Mode::Emulated] {
            let gauge = modes.get_or_create(&[("mode", mode.to_string())]);
            gauge.set((mode == self.index.mode()).into());
        }
        registry.register("ready", "Whether the controller waits for nothing", ready);
        registry.register("accounting_mode", "The cluster's accounting mode", modes);
        registry.register(
            "leader",
            "Whether this replica leads",
            metrics.leader.clone(),
        );
        registry.register(
            "admissions",
            "Pods and resizes that the webhook saw, by outcome",
            metrics.admissions.clone(),
        );
        registry.register(
            "admission_duration_seconds",
            "How long the webhook took to decide",
            metrics.admission_seconds.clone(),
        );
        for (name, help, counter) in [
            (
                "certificate_loads",
                "Certificates that the webhook began to serve",
                &metrics.certificate_loads,
            ),
            (
                "claim_status_writes",
                "Updates of pods' claim statuses",
                &metrics.status_writes,
            ),
            (
                "evictions",
                "Undercharged pods that were evicted",
                &metrics.evictions,
            ),
        ] {
            registry.register(name, help, counter.clone());
        }
        let mut text = String::new();
        encode(&mut text, &registry)?;
        Ok(text)
    }
}
