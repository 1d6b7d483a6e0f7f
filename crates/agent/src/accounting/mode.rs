//! Whether this node's devices declare their costs, and which mode results.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use numaloom_api::{MODE_CONFIG_MAP, Mode, ModeRecord, ModeSetting};
use numaloom_daemon::cluster;
use tokio::sync::watch;

use crate::inventory::Inventory;
use crate::node::{Node, replace_if_different};
use crate::status::Notice;

/// What the controller has decided for the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Unread,
    /// There is no controller, or its record cannot be read.
    Absent,
    Made(ModeRecord),
}

/// Whether this node tries for the native mode, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stance {
    ForcedNative,
    ForcedEmulated,
    KubeletLacksIt,
    /// The controller's reason. Another node's kubelet may lack it.
    ClusterLacksIt(String),
    Capable,
}

impl Stance {
    /// Waits for the controller's decision only where that matters.
    pub(crate) async fn of(
        inventory: &Inventory,
        decision: &mut watch::Receiver<Decision>,
    ) -> Self {
        if let Some(stance) = Self::by_itself(inventory) {
            return stance;
        }
        let read = decision.wait_for(|decision| *decision != Decision::Unread);
        match read.await.as_deref() {
            Ok(Decision::Made(record)) if !record.declare_costs => {
                Self::ClusterLacksIt(record.reason.clone())
            }
            _ => Self::Capable,
        }
    }

    fn by_itself(inventory: &Inventory) -> Option<Self> {
        match inventory.settings.accounting.mode {
            ModeSetting::Native => Some(Self::ForcedNative),
            ModeSetting::Emulated => Some(Self::ForcedEmulated),
            ModeSetting::Auto => (!inventory.kubelet_counts_claims).then_some(Self::KubeletLacksIt),
        }
    }

    pub(crate) fn declares_costs(&self) -> bool {
        matches!(self, Self::ForcedNative | Self::Capable)
    }

    /// Shows the mode in the log and the metrics, once the API server has had its say.
    pub(crate) fn report(&self, node: &Node, costs_were_dropped: bool) {
        const DROPPED: &str = "the API server drops nodeAllocatableResources";
        let (mode, reason) = match self {
            Self::ForcedNative => (Mode::Native, "accounting.mode forces it"),
            Self::ForcedEmulated => (Mode::Emulated, "accounting.mode forces it"),
            Self::KubeletLacksIt => (
                Mode::Emulated,
                "the kubelet does not declare DRANodeAllocatableResources",
            ),
            Self::ClusterLacksIt(reason) => (Mode::Emulated, reason.as_str()),
            Self::Capable if costs_were_dropped => (Mode::Emulated, DROPPED),
            Self::Capable => (Mode::Native, "the API server and the kubelet count claims"),
        };
        if replace_if_different(&node.mode, Some((mode, reason.to_owned()))) {
            tracing::info!(%mode, reason, "accounting");
        }
        let uncounted = (mode == Mode::Native && costs_were_dropped).then(|| {
            let message = format!(
                "accounting.mode is native, but {DROPPED}, so nothing counts claims and their pods are refused; \
                 set accounting.mode to auto, or turn on DRANodeAllocatableResources and restart the agent"
            );
            Notice::new("ClaimsUncounted", message)
        });
        node.notices
            .set("accounting", uncounted.into_iter().collect());
    }
}

/// Watches the controller's record, from the moment that it could matter. Most clusters never need the watch.
pub(crate) async fn follow_controller(
    node: &Node,
    client: &Client,
    decision: &watch::Sender<Decision>,
) {
    let mut inventory = node.inventory.subscribe();
    drop((inventory.wait_for(|inventory| Stance::by_itself(inventory).is_none())).await);

    let read = |map: ConfigMap| {
        (map.data.as_ref().and_then(ModeRecord::from_data)).map_or(Decision::Absent, Decision::Made)
    };
    let mut listed = Decision::Absent;
    let api = Api::<ConfigMap>::default_namespaced(client.clone());
    cluster::watch(api, &format!("metadata.name={MODE_CONFIG_MAP}"), |event| {
        let present = match event {
            Ok(Event::Init) => return listed = Decision::Absent,
            Ok(Event::InitApply(map)) => return listed = read(map),
            Ok(Event::InitDone) => listed.clone(),
            Ok(Event::Apply(map)) => read(map),
            Err(_) if *decision.borrow() == Decision::Unread => Decision::Absent,
            // The controller writes it again, and nodes must not change their mode in the gap.
            Ok(Event::Delete(_)) | Err(_) => return,
        };
        replace_if_different(decision, present);
    })
    .await;
}
