//! Changes to the ledger, each made durable before it is reported.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use numaloom_daemon::describe;
use numaloom_placement::{Assignment, ClaimId, Demand, Grant, Hold, PlanError, User};

use super::hugepages::{self, HugepageError};
use super::lookup::{LookupError, Wanted, look_up};
use super::turns::Turns;
use crate::accounting::{self, Undercharged};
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
    #[error("its device {0} cannot be given to a container, as {1}; if this lasts, delete the pod")]
    GpuChanged(String, &'static str),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Undercharged(#[from] Undercharged),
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
                self.check_again(&held).await?;
                self.keep(held, wanted.pods).await
            }
            // Its pod must be able to restart while the API server is away.
            (Some(held), Err(LookupError::Api(..) | LookupError::Unwatched(_))) => {
                self.check_again(&held).await?;
                self.keep(held, Vec::new()).await
            }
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
                unless_undercharged(self.keep(held, wanted.pods).await)
            }
            Ok(wanted) if wanted.pods.is_empty() => Ok(()),
            // It was allocated anew before the kubelet got to unprepare it. The kubelet will not prepare it either,
            // and gives containers the CDI devices of our earlier answer.
            Ok(wanted) if has_same_cdi_devices(&held, &wanted.demands) => {
                unless_undercharged(self.grant(id, wanted).await)
            }
            // Those may be another pod's GPUs by now. They stay held, and the newcomer's containers are refused.
            Ok(_) => {
                tracing::warn!(claim = %id, "it was allocated other devices before the kubelet unprepared it");
                Ok(())
            }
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

    pub(super) async fn rewrite_spec(&self, id: &ClaimId) -> Result<(), StoreError> {
        let _turn = self.turns.take(&id.uid).await;
        match self.held(id) {
            Some(held) => self.write_spec(held).await,
            None => Ok(()),
        }
    }

    async fn write_spec(&self, hold: Hold) -> Result<(), StoreError> {
        let (store, inventory) = (self.store.clone(), self.node.inventory());
        blocking(move || store.write_spec(&inventory.machine, &hold)).await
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

    /// After a reboot a claim is prepared again with no container running, and its hugepages may have been taken.
    async fn check_again(&self, held: &Hold) -> Result<(), PrepareError> {
        self.patiently(self.node.until_runtime_connected()).await?;
        let inventory = self.node.inventory();
        for grant in &held.grants {
            if let Some(Err(why)) = grant.gpu().map(|it| it.present_files(&inventory.machine)) {
                return Err(PrepareError::GpuChanged(grant.device.clone(), why));
            }
        }
        if !self.has_containers(held) {
            hugepages::check(&self.node, held).await?;
        }
        Ok(())
    }

    async fn patiently(&self, ready: impl Future<Output = ()>) -> Result<(), PrepareError> {
        let waited = tokio::time::timeout(START_UP_PATIENCE, ready).await;
        waited.map_err(|_| PrepareError::NotReady(self.node.readiness.unmet().join("; ")))
    }

    /// Those of `pods` that get the claim. Where only one can, the one that has it keeps it.
    fn served(&self, hold: &Hold, pods: Vec<User>) -> Result<Vec<User>, Undercharged> {
        let mut first_refusal = None;
        let mut served = Vec::new();
        for pod in pods {
            let is_new = hold.user(&pod.uid).is_none();
            match is_new.then(|| accounting::check_newcomer(&self.node, hold, &pod)) {
                Some(Err(refusal)) => drop(first_refusal.get_or_insert(refusal)),
                _ => served.push(pod),
            }
        }
        if hold.serves_one_pod() {
            served.sort_by_key(|pod| hold.user(&pod.uid).is_none());
            served.truncate(1);
        }
        match first_refusal {
            Some(refusal) if served.is_empty() => Err(refusal),
            _ => Ok(served),
        }
    }

    /// Keeps a hold's grants. With no `pods`, it keeps its users too.
    async fn keep(&self, held: Hold, pods: Vec<User>) -> Result<Hold, PrepareError> {
        let mut hold = held.clone();
        if !pods.is_empty() {
            hold.users = self.served(&held, pods)?;
        }
        if hold == held {
            self.write_spec(held).await?;
        } else {
            self.save(&hold).await?;
            tracing::info!(claim = %hold.claim, pods = ?pod_names(&hold), "the claim serves other pods now");
            self.enter(hold.clone());
        }
        Ok(hold)
    }

    async fn grant(&self, id: &ClaimId, wanted: Wanted) -> Result<Hold, PrepareError> {
        let node = &self.node;
        if wanted.pods.is_empty() && node.options.enforce {
            return Err(PrepareError::NoPod);
        }
        self.patiently(node.until_able_to_serve()).await?;

        // There is no `await` between the plan and its entry, so no other claim can plan on the same CPUs.
        let mut hold =
            node.ledger
                .borrow()
                .plan(&node.inventory().offer, id.clone(), &wanted.demands)?;
        hold.users = (self.served(&hold, wanted.pods))
            .inspect_err(|_| node.metrics.undercharged("prepare"))?;
        // What the file on disk has stays reserved until that file is replaced.
        let replaced = self.held(id);
        let mut reserved = hold.clone();
        (reserved.grants).extend(replaced.iter().flat_map(|old| old.grants.clone()));
        self.enter(reserved.clone());

        let committed = async {
            hugepages::check(node, &hold).await?;
            self.save(&hold).await
        };
        if let Err(error) = committed.await {
            if let Err(leftover) = self.roll_back(id, replaced).await {
                tracing::warn!(claim = %id, "it stays held until unprepare: {}", describe(&leftover));
                reserved.users.clear();
                self.enter(reserved);
            }
            return Err(error);
        }
        if replaced.is_some() {
            self.enter(hold.clone());
        }
        let all = Assignment::of(&hold.grants);
        let devices: Vec<_> = hold.grants.iter().map(|grant| &grant.device).collect();
        tracing::info!(claim = %id, pods = ?pod_names(&hold), ?devices, cpus = %all.cpus, memory = %all.memory, "prepared");
        Ok(hold)
    }

    async fn roll_back(&self, id: &ClaimId, replaced: Option<Hold>) -> Result<(), PrepareError> {
        match replaced {
            Some(old) => self.save(&old).await.map(|()| self.enter(old)),
            None => self.forget(id).await.map(drop),
        }
    }

    async fn release(&self, id: &ClaimId) -> Result<(), PrepareError> {
        if self.forget(id).await? {
            tracing::info!(claim = %id, "unprepared");
        }
        Ok(())
    }

    fn enter(&self, hold: Hold) {
        (self.node.ledger).send_modify(|ledger| drop(ledger.insert(hold)));
    }

    /// The files go first: CPUs that were handed out again while a file still had them would be held twice after a crash.
    async fn forget(&self, id: &ClaimId) -> Result<bool, PrepareError> {
        let (store, uid) = (self.store.clone(), id.uid.clone());
        blocking(move || store.delete(&uid)).await?;
        Ok((self.node.ledger).send_if_modified(|ledger| ledger.remove(&id.uid).is_some()))
    }

    async fn save(&self, hold: &Hold) -> Result<(), PrepareError> {
        let (store, inventory, hold) = (self.store.clone(), self.node.inventory(), hold.clone());
        Ok(blocking(move || store.save(&inventory.machine, &hold)).await?)
    }
}

/// Whether an answer to `demands` would name the CDI devices that the answer for `held` did. Ours go by a grant's
/// place, and a vendor's by the GPU.
fn has_same_cdi_devices(held: &Hold, demands: &[Demand]) -> bool {
    let same = |(grant, demand): (&Grant, &Demand)| {
        grant.request == demand.request && (grant.gpu().is_none() || grant.device == demand.device)
    };
    held.grants.len() == demands.len() && held.grants.iter().zip(demands).all(same)
}

/// Trying again cannot help an undercharged newcomer. Its containers are refused with the reason.
fn unless_undercharged(result: Result<Hold, PrepareError>) -> Result<(), PrepareError> {
    match result {
        Ok(_) | Err(PrepareError::Undercharged(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

fn pod_names(hold: &Hold) -> Vec<&str> {
    hold.users.iter().map(|user| user.name.as_str()).collect()
}
