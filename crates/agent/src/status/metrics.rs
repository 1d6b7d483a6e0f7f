//! Prometheus metrics. Counters are kept here; gauges are worked out from the node at each scrape.

use std::fmt;
use std::time::Duration;

use numaloom_api::Mode;
use numaloom_placement::{Grant, ZoneGrant, gpu_name};
use numaloom_topology::Bytes;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::inventory::GpuHealth;
use crate::node::Node;

const PREFIX: &str = "numaloom";

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    registry: Registry,
    claim_calls: Family<Labels<2>, Counter>,
    claim_seconds: Family<Labels<1>, Histogram>,
    containers_created: Family<Labels<1>, Counter>,
    undercharged: Family<Labels<1>, Counter>,
    pub(crate) container_updates: Counter,
    pub(crate) cgroup_writes: Counter,
    pub(crate) runtime_connections: Counter,
    pub(crate) slice_writes: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let mut counter = |name, help| {
            let counter = Counter::default();
            registry.register(name, help, counter.clone());
            counter
        };
        let mut metrics = Self {
            container_updates: counter(
                "container_updates",
                "Updates of running containers that were sent to the runtime",
            ),
            cgroup_writes: counter("cgroup_writes", "Cgroup files that the agent wrote itself"),
            runtime_connections: counter(
                "runtime_connections",
                "Times that the NRI plugin connected",
            ),
            slice_writes: counter("slice_writes", "ResourceSlices created, updated or deleted"),
            claim_calls: Family::default(),
            claim_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 2.0, 15))
            }),
            containers_created: Family::default(),
            undercharged: Family::default(),
            registry,
        };
        metrics.registry.register(
            "claim_calls",
            "Prepares and unprepares, by result",
            metrics.claim_calls.clone(),
        );
        metrics.registry.register(
            "claim_call_duration_seconds",
            "How long a prepare or unprepare took",
            metrics.claim_seconds.clone(),
        );
        metrics.registry.register(
            "containers_created",
            "New containers: pinned, shared or refused",
            metrics.containers_created.clone(),
        );
        metrics.registry.register(
            "undercharged",
            "Refusals of a pod whose requests do not cover its claims",
            metrics.undercharged.clone(),
        );
        metrics
    }

    pub(crate) fn undercharged(&self, step: &'static str) {
        self.undercharged.get_or_create(&[("step", step)]).inc();
    }

    pub(crate) fn claim_call(&self, call: &'static str, succeeded: bool, took: Duration) {
        self.claim_calls
            .get_or_create(&[
                ("call", call),
                ("result", if succeeded { "ok" } else { "error" }),
            ])
            .inc();
        self.claim_seconds
            .get_or_create(&[("call", call)])
            .observe(took.as_secs_f64());
    }

    pub(crate) fn container_created(&self, outcome: &'static str) {
        self.containers_created
            .get_or_create(&[("outcome", outcome)])
            .inc();
    }
}

pub(super) fn render(node: &Node) -> Result<String, fmt::Error> {
    let mut text = String::new();
    encode_registry(&mut text, &node.metrics.registry)?;
    encode(&mut text, &gauges(node))?;
    Ok(text)
}

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

fn gauges(node: &Node) -> Registry {
    let (inventory, ledger) = (node.inventory(), node.ledger.borrow());
    let mut registry = Registry::with_prefix(PREFIX);
    let whole = |value: u64| i64::try_from(value).unwrap_or(i64::MAX);
    for (name, help, value) in [
        (
            "ready",
            "Whether the agent waits for nothing",
            node.readiness.unmet().is_empty().into(),
        ),
        (
            "runtime_connected",
            "Whether the NRI plugin is connected",
            usize::from(*node.runtime_connected.borrow()),
        ),
        (
            "prepared_claims",
            "Claims that are prepared",
            ledger.holds().count(),
        ),
        (
            "containers",
            "Containers that the runtime has told of",
            node.containers.borrow().len(),
        ),
        (
            "shared_pool_cpus",
            "CPUs in the shared pool",
            ledger.shared_pool(&inventory.offer).len(),
        ),
    ] {
        let gauge: Gauge = Gauge::default();
        gauge.set(whole(value as u64));
        registry.register(name, help, gauge);
    }

    let modes = Gauges::default();
    for mode in [Mode::Native, Mode::Emulated] {
        let holds = matches!(&*node.mode.borrow(), Some((present, _)) if *present == mode);
        (modes.get_or_create(&vec![("mode", mode.to_string())])).set(holds.into());
    }
    registry.register(
        "accounting_mode",
        "Who counts claims against the node",
        modes,
    );

    let (capacity, held, notices) = (Gauges::default(), Gauges::default(), Gauges::default());
    let record = |device: &str, resource: &str, all: u64, taken: u64| {
        let labels = vec![
            ("device", device.to_owned()),
            ("resource", resource.to_owned()),
        ];
        capacity.get_or_create(&labels).set(whole(all));
        held.get_or_create(&labels).set(whole(taken));
    };
    let grants_on = |device: &str| -> Vec<&Grant> {
        ledger
            .holds()
            .flat_map(|hold| &hold.grants)
            .filter(|grant| grant.device == device)
            .collect()
    };
    for zone in &inventory.offer.zones {
        let grants = grants_on(&zone.name);
        let sum = |amount: &dyn Fn(&ZoneGrant) -> u64| {
            grants
                .iter()
                .filter_map(|grant| grant.zone())
                .map(amount)
                .sum()
        };
        record(
            &zone.name,
            "cpu",
            zone.cpus.len() as u64,
            sum(&|grant| grant.cpus.len() as u64),
        );
        record(
            &zone.name,
            "memory",
            zone.memory.0,
            sum(&|grant| grant.memory.0),
        );
        for (size, pool) in &zone.hugepages {
            let resource = format!(
                "hugepages_{}",
                numaloom_accounting::Quantity::from_bytes(size.0)
            );
            record(
                &zone.name,
                &resource,
                pool.0,
                sum(&|grant| grant.hugepages.get(size).unwrap_or(&Bytes::ZERO).0),
            );
        }
    }
    let healthy = Gauges::default();
    for gpu in inventory.offer.gpu_devices() {
        let taken = grants_on(&gpu.name)
            .iter()
            .filter_map(|grant| grant.gpu())
            .any(|grant| !grant.admin_access);
        record(&gpu.name, "gpu", 1, taken.into());
        if let Some(all) = gpu.shared_memory {
            let grants = grants_on(&gpu.name).into_iter().filter_map(Grant::gpu);
            let held = (grants.filter(|it| !it.admin_access)).map(|it| it.memory.unwrap_or(all).0);
            record(&gpu.name, "memory", all.0, held.sum());
        }
    }
    for (address, health) in &inventory.health {
        let labels = vec![("device", gpu_name(*address, None))];
        (healthy.get_or_create(&labels)).set((*health == GpuHealth::Healthy).into());
    }
    registry.register(
        "gpu_healthy",
        "Whether a GPU is healthy, where that is known",
        healthy,
    );
    for notice in node.notices.current() {
        notices
            .get_or_create(&vec![("reason", notice.reason.to_owned())])
            .inc();
    }
    registry.register(
        "device_capacity",
        "What claims may have of a device, in CPUs, bytes or GPUs",
        capacity,
    );
    registry.register(
        "device_held",
        "What prepared claims hold of a device, in CPUs, bytes or GPUs",
        held,
    );
    registry.register(
        "notices",
        "Conditions that an operator should know of, by their Event's reason",
        notices,
    );
    registry
}
