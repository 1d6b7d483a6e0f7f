//! What a pod's prepared claims cost, and whether it has paid.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, PodStatus};
use kube::api::ObjectMeta;
use numaloom_accounting::emulated::{self, CHARGE_ANNOTATION, Shortfall};
use numaloom_accounting::{Cgroup, ClaimStatus, Cost, Footprint, Quantity};
use numaloom_placement::{Assignment, Grant, Hold, User};

use crate::inventory::Inventory;
use crate::node::Node;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Undercharged {
    #[error(transparent)]
    Short(#[from] Shortfall),
    #[error(transparent)]
    Uncountable(#[from] numaloom_accounting::Error),
}

/// A container's cgroup as the kubelet makes it, and as it would if it counted the claims.
#[derive(Debug)]
pub(crate) struct ContainerValues {
    pub(crate) charged: Cgroup,
    pub(crate) finished: Cgroup,
}

/// Only the parts of a pod that accounting reads, so that they are small and seldom change.
pub(crate) fn billable(pod: &Pod) -> Pod {
    let container = |container: &Container| Container {
        name: container.name.clone(),
        resources: container.resources.clone(),
        restart_policy: container.restart_policy.clone(),
        ..Container::default()
    };
    let spec = |spec: &PodSpec| PodSpec {
        containers: spec.containers.iter().map(container).collect(),
        init_containers: (spec.init_containers.as_ref())
            .map(|all| all.iter().map(container).collect()),
        overhead: spec.overhead.clone(),
        resources: spec.resources.clone(),
        ..PodSpec::default()
    };
    let annotations = pod.metadata.annotations.as_ref();
    let charge = annotations.and_then(|all| all.get_key_value(CHARGE_ANNOTATION));
    Pod {
        metadata: ObjectMeta {
            namespace: pod.metadata.namespace.clone(),
            name: pod.metadata.name.clone(),
            annotations: charge.map(|(key, value)| [(key.clone(), value.clone())].into()),
            ..ObjectMeta::default()
        },
        spec: pod.spec.as_ref().map(spec),
        status: Some(PodStatus {
            node_allocatable_resource_claim_statuses: Some(counted_natively(pod).to_vec()),
            ..PodStatus::default()
        }),
    }
}

/// Whether `user` can pay for `hold` on top of the claims that it has.
pub(crate) fn check_newcomer(node: &Node, hold: &Hold, user: &User) -> Result<(), Undercharged> {
    let (pods, ledger) = (node.pods.borrow(), node.ledger.borrow());
    let Some(pod) = pods.billable(&user.uid).filter(|_| node.options.enforce) else {
        return Ok(());
    };
    let others = (ledger.holds()).filter(|other| other.claim.uid != hold.claim.uid);
    let uses = uses_by(others, &user.uid).chain([(hold, user)]);
    check(pod, &statuses(pod, uses, Some(&node.inventory())))
}

/// Whether a pod still pays for the claims that it has. A resize may have cut its requests since their prepare.
///
/// GPU overhead is left out: a setting that was raised later must not keep a running pod's containers from restarting.
pub(crate) fn check_user(node: &Node, pod_uid: &str) -> Result<(), Undercharged> {
    let (pods, ledger) = (node.pods.borrow(), node.ledger.borrow());
    let Some(pod) = pods.billable(pod_uid) else {
        return Ok(());
    };
    check(pod, &statuses(pod, uses_by(ledger.holds(), pod_uid), None))
}

/// `None` for a container of a pod without claims, and for an ephemeral one.
pub(crate) fn container_values(
    node: &Node,
    pod_uid: &str,
    container: &str,
) -> Option<ContainerValues> {
    let (pods, ledger) = (node.pods.borrow(), node.ledger.borrow());
    let pod = pods.billable(pod_uid)?;
    let native = counted_natively(pod);
    let mut all = statuses(
        pod,
        uses_by(ledger.holds(), pod_uid),
        Some(&node.inventory()),
    );
    all.extend_from_slice(native);
    let cgroup = |pod: &Pod, statuses: &[ClaimStatus]| {
        let footprint = Footprint::of(pod, statuses).ok()?;
        Some(footprint.container(container)?.cgroup.clone())
    };
    Some(ContainerValues {
        charged: cgroup(pod, native)?,
        // The annotation is its author's to forge, but all that it can do here is lower the pod's own limits.
        finished: cgroup(&emulated::uncharged(pod).ok()?, &all)?,
    })
}

fn check(pod: &Pod, statuses: &[ClaimStatus]) -> Result<(), Undercharged> {
    if statuses.is_empty() {
        return Ok(());
    }
    emulated::shortfall(pod, statuses)?.map_or(Ok(()), |short| Err(short.into()))
}

/// The scheduler writes these before it binds the pod.
fn counted_natively(pod: &Pod) -> &[ClaimStatus] {
    (pod.status.as_ref())
        .and_then(|status| status.node_allocatable_resource_claim_statuses.as_deref())
        .unwrap_or_default()
}

fn uses_by<'a>(
    holds: impl Iterator<Item = &'a Hold>,
    pod_uid: &'a str,
) -> impl Iterator<Item = (&'a Hold, &'a User)> {
    holds.filter_map(move |hold| Some((hold, hold.user(pod_uid)?)))
}

/// Those that Kubernetes has not counted. With an `inventory` they have the GPUs' overhead.
fn statuses<'a>(
    pod: &Pod,
    uses: impl Iterator<Item = (&'a Hold, &'a User)>,
    inventory: Option<&Inventory>,
) -> Vec<ClaimStatus> {
    let status = |(hold, user): (&Hold, &User)| {
        let mut cost = inventory.map_or_else(Cost::default, |inventory| overhead(hold, inventory));
        let all = Assignment::of(&hold.grants);
        let pages = all.hugepages.iter().map(|(size, amount)| {
            (
                format!("hugepages-{}", Quantity::from_bytes(size.0)),
                Quantity::from_bytes(amount.0),
            )
        });
        cost.mapping = [
            (
                "cpu".to_owned(),
                Quantity::from_units(all.cpus.len() as u64),
            ),
            ("memory".to_owned(), Quantity::from_bytes(all.memory.0)),
        ]
        .into_iter()
        .chain(pages)
        .filter(|(_, amount)| *amount != Quantity::ZERO)
        .collect();
        cost.status(&hold.claim.name, user.containers.keys().cloned().collect())
    };
    emulated::uncounted(uses.filter_map(status).collect(), counted_natively(pod))
}

fn overhead(hold: &Hold, inventory: &Inventory) -> Cost {
    let gpus = (hold.grants.iter().filter_map(Grant::gpu)).filter(|grant| !grant.admin_access);
    gpus.fold(Cost::default(), |sum, grant| {
        let gpu = (inventory.machine.gpus.iter()).find(|gpu| gpu.pci_address == grant.pci_address);
        let product = gpu.and_then(|gpu| gpu.product_name.as_deref());
        let cost = inventory.settings.accounting.gpu_cost(product);
        // A sum that overflows is beyond any node, and so is its larger part.
        sum.checked_add(&cost).unwrap_or_else(|| sum.max(&cost))
    })
}
