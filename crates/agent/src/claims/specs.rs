//! Keeps prepared claims' CDI specs true while GPUs and their driver change. A container that restarts is made from
//! the spec as it is then, with no second prepare.

use numaloom_daemon::describe;
use numaloom_placement::ClaimId;

use super::Claims;
use crate::status::Notice;

pub(crate) async fn keep_specs_current(claims: &Claims) {
    let node = &claims.node;
    let mut inventories = node.inventory.subscribe();
    let mut written = None;
    loop {
        let inventory = inventories.borrow_and_update().clone();
        let machine = &inventory.machine;
        let present = Some((machine.gpus.clone(), machine.nvidia_driver.clone()));
        if written != present {
            let with_gpus: Vec<ClaimId> = (node.ledger.borrow().holds())
                .filter(|hold| hold.grants.iter().any(|grant| grant.gpu().is_some()))
                .map(|hold| hold.claim.clone())
                .collect();
            let mut notices = Vec::new();
            for claim in with_gpus {
                if let Err(error) = claims.rewrite_spec(&claim).await {
                    let message = format!(
                        "the spec of claim {claim} is out of date: {}",
                        describe(&error)
                    );
                    notices.push(Notice::new("CDISpecUnwritable", message));
                }
            }
            written = present.filter(|_| notices.is_empty());
            node.notices.set("specs", notices);
        }
        tokio::select! {
            _ = inventories.changed() => {}
            () = tokio::time::sleep(inventory.settings.rescan_period()), if written.is_none() => {}
        }
    }
}
