//! What a pod whose claims are allocated still needs.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use k8s_openapi::api::resource::v1::ResourceClaim;
use kube::ResourceExt;
use numaloom_accounting::emulated::uncounted;
use numaloom_accounting::emulated::{self, Gap};
use numaloom_accounting::{ClaimStatus, Error, claim_statuses, reported_statuses};
use numaloom_api::{ClaimSource, Estimate, Mode, claims_of, declare_costs, estimate, has_ended};
use serde_json::Value;

use crate::index::Index;

#[derive(Debug, PartialEq)]
pub(super) enum Assessment {
    /// It has ended, or is ending.
    Over,
    /// It is not bound yet, or the index lacks one of its claims or devices.
    TooEarly,
    Allocated {
        /// What its annotation should list.
        statuses: Vec<ClaimStatus>,
        charge: Charge,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Charge {
    /// It is counted in full, or must be left alone.
    Settled,
    /// It is short, and its replacement would be too, for now.
    Stuck,
    /// It is short, and its owner would replace it with one that is not.
    Mendable { owner: String, gaps: Vec<Gap> },
}

/// `stored` is `pod` as JSON.
pub(super) fn assess(index: &Index, stored: &Value, pod: &Pod) -> Result<Assessment, Error> {
    if pod.metadata.deletion_timestamp.is_some() || has_ended(pod) {
        return Ok(Assessment::Over);
    }
    if !stored["spec"]["nodeName"].is_string() {
        return Ok(Assessment::TooEarly);
    }
    let namespace = pod.namespace().unwrap_or_default();
    let source = index.namespace(&namespace);
    let reported = reported_statuses(stored)?.unwrap_or_default();
    let is_all_counted = |found: Estimate| {
        found.missing.is_empty() && uncounted(found.statuses, &reported).is_empty()
    };
    if !reported.is_empty() && estimate(pod, &source, &index.settings).is_ok_and(is_all_counted) {
        let (statuses, charge) = (Vec::new(), Charge::Settled);
        return Ok(Assessment::Allocated { statuses, charge });
    }

    let claims: Vec<_> = claims_of(pod)
        .keys()
        .filter_map(|name| source.claim(name))
        .collect();
    let all_slices = index.slices.read();
    let pools: BTreeSet<_> = claims.iter().flat_map(pools).collect();
    let kept: Vec<_> = pools
        .iter()
        .flat_map(|pool| all_slices.within(pool))
        .collect();
    let mut slices: Vec<_> = kept.iter().map(|slice| slice.lean.unpack()).collect();
    for slice in &mut slices {
        declare_costs(slice, &index.settings.gpu_overhead);
    }
    let found = claim_statuses(pod, &claims, &slices)?;
    if !found.unresolved.is_empty() {
        return Ok(Assessment::TooEarly);
    }

    let statuses = uncounted(found.statuses, &reported);
    let owner = (pod.owner_references().iter()).find(|owner| owner.controller == Some(true));
    // A simulated node refuses nothing, so nothing is stuck there.
    let is_held_up = !has_started(pod) && !kept.iter().any(|slice| slice.simulated);
    let Some((owner, shortfall)) = owner
        .filter(|_| is_held_up)
        .zip(emulated::shortfall(pod, &statuses)?)
    else {
        let charge = Charge::Settled;
        return Ok(Assessment::Allocated { statuses, charge });
    };
    let would_mend = match index.mode() {
        Mode::Native => kept.iter().any(|slice| slice.declares_costs),
        Mode::Emulated => admission_would_cover(index, &source, pod, &statuses),
    };
    let charge = if would_mend {
        let (owner, gaps) = (owner.uid.clone(), shortfall.gaps);
        Charge::Mendable { owner, gaps }
    } else {
        Charge::Stuck
    };
    Ok(Assessment::Allocated { statuses, charge })
}

fn pools(claim: &ResourceClaim) -> impl Iterator<Item = &str> {
    (claim.status.iter())
        .filter_map(|status| {
            status
                .allocation
                .as_ref()?
                .devices
                .as_ref()?
                .results
                .as_ref()
        })
        .flatten()
        .map(|result| result.pool.as_str())
}

fn has_started(pod: &Pod) -> bool {
    let Some(status) = &pod.status else {
        return false;
    };
    let has_run = |container: &ContainerStatus| {
        let mut states = container.state.iter().chain(&container.last_state);
        container.restart_count > 0
            || states.any(|it| it.running.is_some() || it.terminated.is_some())
    };
    let lists = [
        &status.init_container_statuses,
        &status.container_statuses,
        &status.ephemeral_container_statuses,
    ];
    status
        .phase
        .as_deref()
        .is_some_and(|phase| phase != "Pending")
        || lists.into_iter().flatten().flatten().any(has_run)
}

/// Whether the webhook, shown this pod as a new one, would charge it enough for `statuses`.
fn admission_would_cover(
    index: &Index,
    source: &impl ClaimSource,
    pod: &Pod,
    statuses: &[ClaimStatus],
) -> bool {
    let fresh = Pod {
        status: None,
        ..pod.clone()
    };
    (estimate(&fresh, source, &index.settings).ok())
        .and_then(|found| emulated::charge(&fresh, &found.statuses).ok())
        .is_some_and(|charged| emulated::shortfall(&charged, statuses) == Ok(None))
}
