//! Changes to the ledger, each made durable before it is reported.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use numaloom_placement::{Assignment, ClaimId, Hold, PlanError, User};

use super::hugepages::{self, HugepageError};
use super::lookup::{LookupError, Wanted, look_up};
use super::turns::Turns;
use crate::error::describe;
use crate::node::{Node, blocking};
use crate::store::{Store, StoreError, is_usable_uid};

/// How long a prepare waits for an agent that is still starting. The kubelet's own retry takes a minute or more.
const START_UP_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum PrepareError {
    #[error("{0:?} is not a claim's UID")]
    Uid(String),
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error("it is not reserved for any unfinished pod of this node")]
    NoPod,
    #[error("the agent waits for {0}")]
    NotReady(String),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Hugepages(#[from] HugepageError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(crate) struct Claims {
    pub(super) node: Arc<Node>,
    pub(super) client: Client,
    store: Arc<Store>,
    turns: Turns,
}

impl Claims {
    pub(crate) fn new(node: Arc<Node>, client: Client, store: Store) -> Self {
        Self {
            node,
            client,
            store: Arc::new(store),
            turns: Turns::default(),
        }
    }

    pub(super) async fn prepare(&self, id: &ClaimId) -> Result<Hold, PrepareError> {
        if !is_usable_uid(&id.uid) {
            return Err(PrepareError::Uid(id.uid.clone()));
        }
        let _turn = self.turns.take(&id.uid).await;
        let wanted = look_up(&self.node, &self.client, id).await;
        match (self.held(id), wanted) {
            (Some(held), Ok(wanted)) if held.answers(&wanted.demands) => {
                self.keep(held, wanted.pods).await
            }
            // Its pod must be able to restart while the API server is away.
            (Some(held), Err(LookupError::Api(..))) => self.keep(held, Vec::new()).await,
            (_, wanted) => self.grant(id, wanted?).await,
        }
    }

    /// Looks again at which pods a prepared claim serves.
    pub(super) async fn refresh(&self, id: &ClaimId) -> Result<(), PrepareError> {
        let _turn = self.turns.take(&id.uid).await;
        let Some(held) = self.held(id) else {
            return Ok(());
        };
        match look_up(&self.node, &self.client, id).await {
            Ok(wanted) if held.answers(&wanted.demands) => {
                self.keep(held, wanted.pods).await.map(drop)
            }
            Ok(wanted) if wanted.pods.is_empty() => Ok(()),
            // It was allocated anew before the kubelet got to unprepare it, so the kubelet will not prepare it either.
            Ok(wanted) => self.grant(id, wanted).await.map(drop),
            // The newcomer names a later claim of the same name.
            Err(LookupError::Gone) if !self.has_containers(&held) => self.release(id).await,
            Err(LookupError::Gone | LookupError::Allocation(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn unprepare(&self, id: &ClaimId) -> Result<(), PrepareError> {
        if !is_usable_uid(&id.uid) {
            // It cannot have been prepared.
            return Ok(());
        }
        let _turn = self.turns.take(&id.uid).await;
        self.release(id).await
    }

    fn held(&self, id: &ClaimId) -> Option<Hold> {
        self.node.ledger.borrow().get(&id.uid).cloned()
    }

    fn has_containers(&self, hold: &Hold) -> bool {
        let containers = self.node.containers.borrow();
        hold.users
            .iter()
            .any(|user| containers.any_of_pod(&user.uid))
    }

    /// Keeps a hold's grants. With no `pods`, it keeps its users too.
    async fn keep(&self, held: Hold, pods: Vec<User>) -> Result<Hold, PrepareError> {
        let mut hold = held.clone();
        if !pods.is_empty() {
            hold.users = served(&held, pods);
        }
        if hold == held {
            let (store, inventory) = (self.store.clone(), self.node.inventory());
            blocking(move || store.write_spec(&inventory.machine, &held)).await?;
        } else {
            self.save(&hold).await?;
            tracing::info!(claim = %hold.claim, pods = ?pod_names(&hold), "the claim serves other pods now");
            self.node
                .ledger
                .send_modify(|ledger| drop(ledger.insert(hold.clone())));
        }
        Ok(hold)
    }

    async fn grant(&self, id: &ClaimId, wanted: Wanted) -> Result<Hold, PrepareError> {
        let node = &self.node;
        if wanted.pods.is_empty() && node.options.enforce {
            return Err(PrepareError::NoPod);
        }
        let able = tokio::time::timeout(START_UP_PATIENCE, node.until_able_to_serve()).await;
        able.map_err(|_| PrepareError::NotReady(node.readiness.unmet().join("; ")))?;

        // There is no `await` between the plan and its entry, so no other claim can plan on the same CPUs.
        let mut hold =
            node.ledger
                .borrow()
                .plan(&node.inventory().offer, id.clone(), &wanted.demands)?;
        hold.users = served(&hold, wanted.pods);
        node.ledger
            .send_modify(|ledger| drop(ledger.insert(hold.clone())));

        let committed = async {
            hugepages::check(node, &hold).await?;
            self.save(&hold).await
        };
        if let Err(error) = committed.await {
            if let Err(leftover) = self.delete_files(id).await {
                tracing::warn!(claim = %id, "unprepare will have to remove a file: {}", describe(&leftover));
            }
            node.ledger
                .send_modify(|ledger| drop(ledger.remove(&id.uid)));
            return Err(error);
        }
        let all = Assignment::of(&hold.grants);
        let devices: Vec<_> = hold.grants.iter().map(|grant| &grant.device).collect();
        tracing::info!(claim = %id, pods = ?pod_names(&hold), ?devices, cpus = %all.cpus, memory = %all.memory, "prepared");
        Ok(hold)
    }

    /// The files go first: CPUs that were handed out again while a file still had them would be held twice after a crash.
    async fn release(&self, id: &ClaimId) -> Result<(), PrepareError> {
        self.delete_files(id).await?;
        if self
            .node
            .ledger
            .send_if_modified(|ledger| ledger.remove(&id.uid).is_some())
        {
            tracing::info!(claim = %id, "unprepared");
        }
        Ok(())
    }

    async fn save(&self, hold: &Hold) -> Result<(), PrepareError> {
        let (store, inventory, hold) = (self.store.clone(), self.node.inventory(), hold.clone());
        Ok(blocking(move || store.save(&inventory.machine, &hold)).await?)
    }

    async fn delete_files(&self, id: &ClaimId) -> Result<(), StoreError> {
        let (store, uid) = (self.store.clone(), id.uid.clone());
        blocking(move || store.delete(&uid)).await
    }
}

/// Those of `pods` that get the claim. Where only one can, the one that has it keeps it.
fn served(hold: &Hold, mut pods: Vec<User>) -> Vec<User> {
    if hold.serves_one_pod() {
        pods.sort_by_key(|pod| hold.user(&pod.uid).is_none());
        pods.truncate(1);
    }
    pods
}

fn pod_names(hold: &Hold) -> Vec<&str> {
    hold.users.iter().map(|user| user.name.as_str()).collect()
}
