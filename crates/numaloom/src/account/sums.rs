//! One pod's figures, put together from the accounting library's.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::emulated::{self, CHARGE_ANNOTATION};
use numaloom_accounting::{ClaimStatus, Error, Footprint, check_pod_level, with_defaults};

use super::blame;
use super::claims::{self, Claim};
use super::pods::Subject;
use crate::input::inventory::Inventory;

pub(super) struct Account<'a> {
    pub(super) subject: Subject<'a>,
    pub(super) claims: Vec<Claim>,
    /// The pod that `footprint` counts: with defaults, and without the webhook's charge unless that is all that is
    /// known of its claims.
    pub(super) counted: Pod,
    pub(super) footprint: Footprint,
    /// What the cluster makes of a pod that the webhook has charged.
    pub(super) charged: Option<Footprint>,
    pub(super) oom_scores: Option<BTreeMap<String, i32>>,
    /// Why the pod-level `spec.resources` cannot hold the claims.
    pub(super) too_small: Option<Error>,
}

impl<'a> Account<'a> {
    pub(super) fn of(
        subject: Subject<'a>,
        inventory: &Inventory,
        node_memory: Option<NonZeroU64>,
    ) -> Result<Self> {
        let claims = claims::resolve(&subject, inventory)?;
        let node_memory = node_memory.or_else(|| inventory.node_memory(&subject.pod));
        let object = subject.object;
        Self::add_up(subject, claims, node_memory).map_err(|error| blame(object, &error))
    }

    fn add_up(
        subject: Subject<'a>,
        claims: Vec<Claim>,
        node_memory: Option<NonZeroU64>,
    ) -> Result<Self, Error> {
        let pod = &subject.pod;
        let statuses: Vec<ClaimStatus> = claims.iter().flat_map(|it| it.status.clone()).collect();
        let is_charged =
            (pod.metadata.annotations.iter()).any(|it| it.contains_key(CHARGE_ANNOTATION));
        let counted = if is_charged && !statuses.is_empty() {
            with_defaults(&emulated::uncharged(pod)?)?
        } else {
            with_defaults(pod)?
        };
        let footprint = Footprint::of(&counted, &statuses)?;
        let charged = is_charged
            .then(|| Footprint::of(&with_defaults(pod)?, claims::reported(pod)))
            .transpose()?;
        let mut account = Self {
            too_small: check_pod_level(&counted, &statuses).err(),
            oom_scores: None,
            subject,
            claims,
            counted,
            footprint,
            charged,
        };
        account.oom_scores = node_memory.map(|bytes| account.kubelets_view().oom_scores(bytes));
        Ok(account)
    }

    /// The QoS class, the OOM scores and the pod's own cgroup are the kubelet's alone, and it goes by the charged pod.
    pub(super) fn kubelets_view(&self) -> &Footprint {
        self.charged.as_ref().unwrap_or(&self.footprint)
    }

    /// The containers that are known to get our exclusive CPUs.
    pub(super) fn pinned(&self) -> Vec<&str> {
        let pinned = self.claims.iter().flat_map(|it| it.pinned.iter().flatten());
        (self.footprint.containers.iter())
            .map(|container| container.name.as_str())
            .filter(|name| pinned.clone().any(|pinned| pinned == name))
            .collect()
    }
}
