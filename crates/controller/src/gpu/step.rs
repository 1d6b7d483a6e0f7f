//! What an object's child needs next, and the status that tells of it. No I/O.

use kube::{Resource, ResourceExt};
use numaloom_api::Fit;
use numaloom_crds::ReconcileStatus;
use numaloom_crds::condition::{READY, SATISFIABLE};
use numaloom_daemon::condition::Finding;

use super::kinds::{Child, Kind, Parent};

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Nothing is to be written, and this is the Ready condition.
    Rest(Finding),
    Create,
    /// It is the parent's, and has another spec.
    Change,
    /// It is of an earlier parent of the same name, or of a spec that was valid.
    Delete,
}

pub(super) fn step<K: Kind>(parent: &Parent<K>, child: Option<&Child>) -> Step {
    let kind = K::Child::kind(&());
    let rest =
        |holds, reason, message| Step::Rest(Finding::new(READY, Some(holds), reason, message));
    match (&parent.digest, child) {
        (Err(_), Some(child)) if child.parent.is_some() && !child.is_terminating => Step::Delete,
        (Err(error), _) => rest(false, "InvalidSpec", error.to_string()),
        (Ok(_), None) => Step::Create,
        (Ok(_), Some(child)) if child.parent.is_none() => {
            let message = format!(
                "a {kind} of this name exists and is not this object's; delete it, or use another name"
            );
            rest(false, "NameTaken", message)
        }
        (Ok(_), Some(child)) if child.is_terminating => rest(
            false,
            "Terminating",
            format!("the earlier {kind} is being deleted, and has finalizers"),
        ),
        (Ok(_), Some(child)) if child.parent != parent.object.uid() => Step::Delete,
        (Ok(digest), Some(child)) if *digest != child.digest => Step::Change,
        (Ok(_), Some(_)) => rest(true, "UpToDate", format!("the {kind} is up to date")),
    }
}

pub(super) fn satisfiable(fit: Option<Fit>) -> Finding {
    match fit {
        Some(fit) => Finding::new(SATISFIABLE, fit.possible, fit.reason, fit.message),
        None => Finding::new(
            SATISFIABLE,
            Some(false),
            "InvalidSpec",
            "the spec is not valid".to_owned(),
        ),
    }
}

/// The status with these findings, unless the object has it already.
pub(super) fn new_status<K: Kind>(object: &K, findings: [&Finding; 2]) -> Option<ReconcileStatus> {
    let mut status = object.status().cloned().unwrap_or_default();
    status.observed_generation = object.meta().generation;
    for finding in findings {
        finding.set(&mut status.conditions, object.meta().generation);
    }
    (Some(&status) != object.status()).then_some(status)
}

/// Whether it is a "no" that the object's status does not have yet for this spec.
pub(super) fn is_bad_news<K: Kind>(object: &K, finding: &Finding) -> bool {
    let mut known = object
        .status()
        .into_iter()
        .flat_map(|status| &status.conditions);
    finding.holds == Some(false)
        && !known.any(|it| {
            it.reason == finding.reason && it.observed_generation == object.meta().generation
        })
}
