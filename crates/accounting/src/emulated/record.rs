//! One container's charge: adding it, taking it off, and the annotation that remembers it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};

use super::CHARGE_ANNOTATION;
use crate::error::Object;
use crate::resources::{CPU, MEMORY, amount, is_hugepages};
use crate::spec::{ContainerSpec, Requirements};
use crate::{Error, Quantity, Resources};

/// By container name.
pub(super) type Record = BTreeMap<String, Charge>;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Charge {
    /// One amount serves the request and the limit, so that no record can cross the two.
    pub(super) added: Resources,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    new_requests: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    new_limits: BTreeSet<String>,
}

/// A record that we cannot have written counts as none, which can only charge the pod more.
pub(super) fn read(pod: &Pod) -> Record {
    let text = (pod.metadata.annotations.as_ref()).and_then(|it| it.get(CHARGE_ANNOTATION));
    text.and_then(|text| serde_json::from_str::<Record>(text).ok())
        .filter(|record| {
            let mut amounts = record.values().flat_map(|it| it.added.values());
            amounts.all(|it| *it >= Quantity::ZERO)
        })
        .unwrap_or_default()
}

pub(super) fn write(pod: &mut Pod, record: &Record) {
    let annotations = &mut pod.metadata.annotations;
    if !record.is_empty() {
        let text = serde_json::json!(record).to_string();
        (annotations.get_or_insert_default()).insert(CHARGE_ANNOTATION.to_owned(), text);
    } else if let Some(all) = annotations
        && all.remove(CHARGE_ANNOTATION).is_some()
        && all.is_empty()
    {
        *annotations = None;
    }
}

impl Charge {
    pub(super) fn add(
        pod: Object<'_>,
        container: &mut ContainerSpec<'_>,
        added: Resources,
    ) -> Result<Self, Error> {
        let Requirements { requests, limits } = &mut container.resources;
        let mut charge = Self::default();
        for name in added.keys() {
            // A missing request stands for the limit, so it must not start from 0.
            if !requests.contains_key(name) {
                requests.insert(name.clone(), amount(limits, name));
                charge.new_requests.insert(name.clone());
            }
            if is_hugepages(name) && !limits.contains_key(name) {
                limits.insert(name.clone(), amount(requests, name));
                charge.new_limits.insert(name.clone());
            }
        }
        // The API server refuses hugepages with neither CPU nor memory beside them.
        let has = |name| requests.contains_key(name) || limits.contains_key(name);
        if added.keys().any(|name| is_hugepages(name)) && !has(CPU) && !has(MEMORY) {
            requests.insert(MEMORY.to_owned(), Quantity::ZERO);
            charge.new_requests.insert(MEMORY.to_owned());
        }

        let mut limited = added.clone();
        limited.retain(|name, _| limits.contains_key(name));
        let field = &container.field;
        pod.add(format_args!("{field}.requests"), requests, &added)?;
        pod.add(format_args!("{field}.limits"), limits, &limited)?;
        charge.added = added;
        Ok(charge)
    }

    pub(super) fn take_from(&self, resources: &mut Requirements) {
        let Requirements { requests, limits } = resources;
        for (name, quantity) in requests.iter_mut().chain(limits.iter_mut()) {
            let rest = quantity.checked_sub(amount(&self.added, name));
            *quantity = rest.unwrap_or_default().max(Quantity::ZERO);
        }
        // An entry goes only if it is back where `add` started it: a resize since then stays.
        let unchanged = |name: &&String| amount(requests, name) == amount(limits, name);
        let new_requests: Vec<_> = self.new_requests.iter().filter(unchanged).collect();
        let new_limits: Vec<_> = self.new_limits.iter().filter(unchanged).collect();
        requests.retain(|name, _| !new_requests.contains(&name));
        limits.retain(|name, _| !(is_hugepages(name) && new_limits.contains(&name)));
    }
}
