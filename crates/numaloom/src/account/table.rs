//! The report that people read.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::{AnsiColor, Style};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use numaloom_accounting::{Cgroup, ContainerFootprint, ContainerKind, Quantity, Resources};

use super::claims::{Claim, Source};
use super::notes;
use super::sums::Account;
use crate::input::workloads::node_name;
use crate::output::printable;
use crate::text::grid::{Row, align, wrap};
use crate::text::{FAINT, HEADING, NOTICE, PLAIN};

const TITLE: Style = AnsiColor::Cyan.on_default().bold();
const CLAIM: Style = AnsiColor::Green.on_default();

const UNSET: &str = "-";
const UNLIMITED: &str = "max";

pub(super) fn draw(account: &Account) -> String {
    let mut parts = vec![
        title(account),
        align(&amounts(account)),
        align(&cgroups(account)),
    ];
    let notes = notes::all(account);
    if !notes.is_empty() {
        parts.push(notes.iter().map(|note| wrap(note)).collect());
    }
    parts.join("\n")
}

fn title(account: &Account) -> String {
    let (object, pod) = (account.subject.object, &account.subject.pod);
    let name = match (&pod.metadata.namespace, object.name()) {
        (_, "") => format!("at {}", object.origin()),
        (Some(namespace), name) => format!("{namespace}/{name}"),
        (None, name) => name.to_owned(),
    };
    let heading = match (object.kind(), account.subject.role.as_str()) {
        ("Pod", _) => format!("Pod {name}"),
        (kind, "") => format!("Each pod of {kind} {name}"),
        (kind, role) => format!("Each {role} pod of {kind} {name}"),
    };
    let node = node_name(pod).map(|node| format!(", on {node}"));
    format!(
        "{TITLE}{}{TITLE:#}: {}{}\n",
        printable(&heading),
        account.kubelets_view().qos,
        printable(&node.unwrap_or_default())
    )
}

fn amounts(account: &Account) -> Vec<Row> {
    let footprint = &account.footprint;
    let mut columns = vec!["cpu", "memory"];
    // A claim on a NUMA node lists every page size that the node has, most of them with 0.
    let others = footprint.requests.iter().chain(&footprint.limits);
    let others: BTreeSet<_> = others
        .filter(|(_, it)| **it != Quantity::ZERO)
        .map(|(name, _)| name.as_str())
        .collect();
    let (hugepages, others): (Vec<_>, Vec<_>) = (others.into_iter())
        .filter(|name| !columns.contains(name))
        .partition(|name| name.starts_with("hugepages-"));
    columns.extend(hugepages.into_iter().chain(others));

    let pairs = |style, label: &str, requests: &Resources, limits: &Resources| {
        let shown =
            |amount: Option<&Quantity>| amount.map_or(UNSET.to_owned(), Quantity::to_string);
        let cell = |name: &&str| match (requests.get(*name), limits.get(*name)) {
            (None, None) => UNSET.to_owned(),
            (request, limit) => format!("{} / {}", shown(request), shown(limit)),
        };
        Row::new(style, label, columns.iter().map(cell))
    };
    let additions = |style, label: &str, added: &Resources, absent: &str| {
        let added = |name: &&str| added.get(*name).filter(|it| **it != Quantity::ZERO);
        let cell = |name| added(name).map_or(absent.to_owned(), |it| format!("+{it}"));
        Row::new(style, label, columns.iter().map(cell))
    };

    let mut rows = vec![Row::new(FAINT, "request / limit", &columns)];
    rows.extend(
        (footprint.containers.iter()).map(|it| pairs(PLAIN, &label(it), &it.requests, &it.limits)),
    );
    let mut counted = footprint.claims.iter();
    for claim in &account.claims {
        let counted = claim.status.as_ref().and_then(|_| counted.next());
        let total = counted.map(|it| it.total.clone()).unwrap_or_default();
        let (style, absent) = match claim.gaps.as_slice() {
            [] => (CLAIM, UNSET),
            _ => (NOTICE, "?"),
        };
        let row = additions(style, &format!("claim {}", claim.name), &total, absent);
        rows.push(row.remark(provenance(claim)));
    }
    if let Some(spec) = &account.counted.spec {
        let level = spec.resources.clone().unwrap_or_default();
        let (requests, limits) = (parsed(&level.requests), parsed(&level.limits));
        if !requests.is_empty() || !limits.is_empty() {
            let row = pairs(PLAIN, "pod level", &requests, &limits);
            rows.push(row.remark("replaces the sum of the above"));
        }
        let overhead = parsed(&spec.overhead);
        if !overhead.is_empty() {
            rows.push(additions(PLAIN, "runtime overhead", &overhead, UNSET));
        }
    }
    let total = pairs(HEADING, "total", &footprint.requests, &footprint.limits);
    let has_init = (footprint.containers.iter()).any(|it| it.kind == ContainerKind::Init);
    rows.push(total.remark(if has_init { "at the pod's peak" } else { "" }));
    rows
}

/// The footprint has already refused any that are bad.
fn parsed(list: &Option<BTreeMap<String, ApiQuantity>>) -> Resources {
    (list.iter().flatten())
        .filter_map(|(name, amount)| Some((name.clone(), amount.try_into().ok()?)))
        .collect()
}

fn label(container: &ContainerFootprint) -> String {
    let kind = match container.kind {
        ContainerKind::Init => "init",
        ContainerKind::Sidecar => "sidecar",
        _ => "container",
    };
    format!("{kind} {}", container.name)
}

fn provenance(claim: &Claim) -> String {
    let source = match claim.source {
        Source::PodStatus => "from the pod's status",
        Source::Allocation => "allocated",
        Source::AllocationAndAnnotation => "allocated, overhead from the annotation",
        Source::Annotation => "from the annotation",
        Source::Estimate => "estimate",
        Source::Unknown => "not counted",
    };
    match (claim.status.as_ref()).map(|it| it.containers.as_deref().unwrap_or_default()) {
        None => source.to_owned(),
        Some([]) => format!("{source}; no container names it"),
        Some(containers) => format!("{source}; for {}", containers.join(", ")),
    }
}

fn cgroups(account: &Account) -> Vec<Row> {
    let pod = &account.kubelets_view().cgroup;
    let sizes = pod.hugepages.iter().filter(|(_, limit)| **limit > 0);
    let sizes = Vec::from_iter(sizes.map(|(size, _)| size.as_str()));
    let row = |style, label: &str, cgroup: &Cgroup, oom_score: Option<&i32>| {
        let bytes = |bytes| Quantity::from_bytes(bytes).to_string();
        let mut cells = vec![
            cgroup.cpu_shares.to_string(),
            (cgroup.cpu_quota).map_or(UNLIMITED.to_owned(), |micros| micros.to_string()),
            cgroup.memory_max.map_or(UNLIMITED.to_owned(), bytes),
        ];
        let hugepages = sizes.iter().map(|size| cgroup.hugepages.get(*size));
        cells.extend(hugepages.map(|limit| bytes(limit.copied().unwrap_or(0))));
        cells.extend(oom_score.map(i32::to_string));
        Row::new(style, label, cells)
    };
    let mut headings = vec!["cpu shares", "quota µs/100ms", "memory max"];
    headings.extend(&sizes);
    headings.extend(account.oom_scores.as_ref().map(|_| "OOM score"));

    let mut rows = vec![
        Row::new(FAINT, "cgroup", headings),
        row(HEADING, "pod", pod, None),
    ];
    for container in &account.footprint.containers {
        let score = (account.oom_scores.as_ref()).and_then(|all| all.get(&container.name));
        rows.push(row(PLAIN, &label(container), &container.cgroup, score));
    }
    rows
}
