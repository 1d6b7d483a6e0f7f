//! What the agent's tasks share.

use std::sync::Arc;

use numaloom_api::Mode;
use numaloom_placement::Ledger;
use tokio::sync::watch;

use crate::Options;
use crate::claims::Pods;
use crate::enforce::Containers;
use crate::inventory::{Inventory, PodHoldings};
use crate::status::{Metrics, Need, Notices, Readiness};

/// All that is known about this node. Each `watch` is both a lock and a way to wait for a change.
/// None is borrowed across an `await`.
pub(crate) struct Node {
    pub(crate) options: Options,
    /// What exists, and what of it is offered.
    pub(crate) inventory: watch::Sender<Arc<Inventory>>,
    /// Who holds what.
    pub(crate) ledger: watch::Sender<Ledger>,
    /// The API server's pods of this node that name claims.
    pub(crate) pods: watch::Sender<Pods>,
    /// What this node's pods may have from other managers of GPUs.
    pub(crate) pod_holdings: watch::Sender<PodHoldings>,
    /// The runtime's containers.
    pub(crate) containers: watch::Sender<Containers>,
    /// Whether the runtime asks us about each new container.
    pub(crate) runtime_connected: watch::Sender<bool>,
    /// Who counts claims, and why. `None` until the slices have been published.
    pub(crate) mode: watch::Sender<Option<(Mode, String)>>,
    pub(crate) readiness: Readiness,
    pub(crate) notices: Notices,
    pub(crate) metrics: Metrics,
}

impl Node {
    pub(crate) fn new(options: Options, inventory: Inventory, ledger: Ledger) -> Self {
        Self {
            readiness: Readiness::new(Need::all(options.enforce)),
            options,
            inventory: watch::Sender::new(Arc::new(inventory)),
            ledger: watch::Sender::new(ledger),
            pods: watch::Sender::default(),
            pod_holdings: watch::Sender::default(),
            containers: watch::Sender::default(),
            runtime_connected: watch::Sender::new(false),
            mode: watch::Sender::new(None),
            notices: Notices::default(),
            metrics: Metrics::new(),
        }
    }

    pub(crate) fn inventory(&self) -> Arc<Inventory> {
        self.inventory.borrow().clone()
    }

    /// Returns once new claims can be served: the offer is final, and containers would be pinned.
    pub(crate) async fn until_able_to_serve(&self) {
        // A wait fails only when the sender is gone, and `self` has it.
        let _ = self
            .inventory
            .subscribe()
            .wait_for(|inventory| inventory.complete)
            .await;
        self.until_runtime_connected().await;
    }

    pub(crate) async fn until_runtime_connected(&self) {
        let _ = self
            .runtime_connected
            .subscribe()
            .wait_for(|connected| *connected || !self.options.enforce)
            .await;
    }
}

/// Stores `value`, and wakes those who wait only if it is new.
pub(crate) fn replace_if_different<T: PartialEq>(sender: &watch::Sender<T>, value: T) -> bool {
    sender.send_if_modified(|present| {
        let differs = *present != value;
        if differs {
            *present = value;
        }
        differs
    })
}

/// Runs file I/O off the agent's thread.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // Cancelled, so the runtime is shutting down and will drop this task too.
        Err(_) => std::future::pending().await,
    }
}
