//! Writing a pod's claims into its containers' resources, and taking them out again.

use k8s_openapi::api::core::v1::Pod;

use super::record::{self, Charge, Record};
use crate::claims::Claims;
use crate::footprint::pod_level;
use crate::resources::amount;
use crate::spec::{Side, Spec};
use crate::status::STATUSES_FIELD;
use crate::{ClaimFootprint, ClaimStatus, ContainerKind, Error, ErrorKind, Quantity, Resources};

/// The pod with its claims added to its resources, and a record of that in
/// [`CHARGE_ANNOTATION`](super::CHARGE_ANNOTATION).
///
/// - A recorded charge is taken off first, so a second call changes nothing.
/// - A claim goes to the first regular container that uses it, or else to the first regular
///   container. It also goes to every init container that is not a sidecar, so that it comes on
///   top of the pod's peak wherever that is.
/// - Requests are raised, and the limits that exist. So a Guaranteed pod stays Guaranteed.
/// - Hugepages get a request and a limit, and `memory: 0` where the container would have neither
///   CPU nor memory.
/// - The pod-level `spec.resources` is never raised.
///
/// The names of the statuses do not matter, only their containers and amounts.
///
/// # Errors
///
/// Besides a bad amount: [`ErrorKind::PodLevelTooSmall`], and [`ErrorKind::Malformed`] for a pod
/// with claims to charge and no regular container.
pub fn charge(pod: &Pod, statuses: &[ClaimStatus]) -> Result<Pod, Error> {
    let mut spec = authors_spec(pod)?;
    let claims = Claims::read(spec.pod, statuses)?;

    let mut amounts = vec![Resources::new(); spec.containers.len()];
    for claim in &claims.each {
        let mut total = claim.total.clone();
        total.retain(|_, quantity| *quantity != Quantity::ZERO);
        if total.is_empty() {
            continue;
        }
        let payer = payer(&spec, claim)?;
        for (index, container) in spec.containers.iter().enumerate() {
            if index == payer || container.kind == ContainerKind::Init {
                spec.pod.add(STATUSES_FIELD, &mut amounts[index], &total)?;
            }
        }
    }

    let mut record = Record::new();
    for (container, added) in spec.containers.iter_mut().zip(amounts) {
        if !added.is_empty() {
            let charge = Charge::add(spec.pod, container, added)?;
            record.insert(container.name.to_owned(), charge);
        }
    }
    // Each container may be in range while their sum is not.
    spec.peak(Side::Requests)?;
    spec.peak(Side::Limits)?;
    pod_level::check(&spec, &Claims::read(spec.pod, &[])?, &claims)?;
    Ok(written(pod, &spec, &record))
}

/// The pod as its author wrote it: without its recorded charge, the entries that only the charge
/// made, and the record. No amount goes below 0.
///
/// Amounts come back equal in value, not always in spelling. A malformed record is only dropped.
/// The record is the author's to edit, so do not decide from the result whether a pod has paid:
/// ask [`shortfall`](super::shortfall()).
pub fn uncharged(pod: &Pod) -> Result<Pod, Error> {
    Ok(written(pod, &authors_spec(pod)?, &Record::new()))
}

/// Checks that a resize leaves each container at least the charge that `old` records for it.
///
/// Whoever may edit the pod can remove that record first. Where the statuses are at hand, also ask
/// [`shortfall`](super::shortfall()) about `new`.
///
/// # Errors
///
/// [`ErrorKind::ChargeRemoved`] for the first request that is cut too far.
pub fn check_resize(old: &Pod, new: &Pod) -> Result<(), Error> {
    let record = record::read(old);
    let (old, new) = (Spec::read(old)?, Spec::read(new)?);
    for after in &new.containers {
        let before = old.containers.iter().find(|it| it.name == after.name);
        let Some((before, charge)) = before.zip(record.get(after.name)) else {
            continue;
        };
        for (name, &added) in &charge.added {
            // A record of more than the container had must not forbid every resize.
            let charged = added.min(amount(&before.resources.requests, name));
            let requested = amount(&after.resources.requests, name);
            if requested < charged {
                let field = format_args!("{}.requests[{name}]", after.field);
                return Err(new
                    .pod
                    .error(field, ErrorKind::ChargeRemoved { requested, charged }));
            }
        }
    }
    Ok(())
}

fn authors_spec(pod: &Pod) -> Result<Spec<'_>, Error> {
    let mut spec = Spec::read(pod)?;
    let record = record::read(pod);
    for container in &mut spec.containers {
        if let Some(charge) = record.get(container.name) {
            charge.take_from(&mut container.resources);
        }
    }
    Ok(spec)
}

/// The index of the regular container that carries the claim.
fn payer(spec: &Spec<'_>, claim: &ClaimFootprint) -> Result<usize, Error> {
    let containers = spec.containers.iter().enumerate();
    let mut regular = containers.filter(|(_, it)| it.kind == ContainerKind::Regular);
    let user = regular.clone().find(|(_, it)| claim.is_used_by(it.name));
    let (index, _) = user.or_else(|| regular.next()).ok_or_else(|| {
        let why = format!(
            "no container to charge the claim {} to; add one",
            claim.name
        );
        spec.pod.error("spec.containers", ErrorKind::Malformed(why))
    })?;
    Ok(index)
}

fn written(pod: &Pod, spec: &Spec<'_>, record: &Record) -> Pod {
    let mut pod = pod.clone();
    spec.write_containers(&mut pod);
    record::write(&mut pod, record);
    pod
}
