//! The amounts that an API server fills in.

use k8s_openapi::api::core::v1::Pod;

use crate::resources::{CPU, MEMORY, is_hugepages};
use crate::spec::{Side, Spec};
use crate::{Error, Resources};

/// The pod with the requests and limits that an API server would fill in.
///
/// Nothing else in this crate assumes them, so call this on a pod that comes from a file. It
/// changes nothing in a pod that comes from a cluster.
///
/// - A container's missing request is its limit.
/// - Where `spec.resources` is in use, a hugepage size that it lacks gets the containers' limits.
/// - Where it has limits, a missing CPU or memory request is what the containers request. Any
///   request that is still missing is the limit.
///
/// LimitRanges and RuntimeClasses, which are other objects, are not applied.
pub fn with_defaults(pod: &Pod) -> Result<Pod, Error> {
    let mut spec = Spec::read(pod)?;
    for container in &mut spec.containers {
        let resources = &mut container.resources;
        fill(&mut resources.requests, resources.limits.clone());
    }
    let mut defaulted = pod.clone();
    spec.write_containers(&mut defaulted);
    if spec.pod_level.is_empty() {
        return Ok(defaulted);
    }

    let mut level = spec.pod_level.clone();
    let mut hugepages = spec.peak(Side::Limits)?;
    hugepages.retain(|name, _| is_hugepages(name) && !level.requests.contains_key(name));
    fill(&mut level.limits, hugepages);
    if !level.limits.is_empty() {
        let mut requested = spec.peak(Side::Requests)?;
        requested.retain(|name, _| name == CPU || name == MEMORY);
        fill(&mut level.requests, requested);
        fill(&mut level.requests, level.limits.clone());
    }
    if let Some(to) = defaulted.spec.as_mut().and_then(|it| it.resources.as_mut()) {
        for (to, from) in [
            (&mut to.requests, level.requests),
            (&mut to.limits, level.limits),
        ] {
            for (name, quantity) in from {
                let list = to.get_or_insert_default();
                list.entry(name).or_insert_with(|| quantity.into());
            }
        }
    }
    Ok(defaulted)
}

fn fill(list: &mut Resources, defaults: Resources) {
    for (name, quantity) in defaults {
        list.entry(name).or_insert(quantity);
    }
}
