//! From the text that won to typed settings.

use std::collections::{BTreeMap, BTreeSet};

use numaloom_accounting::Quantity;
use numaloom_topology::{Bytes, CpuSet, NumaId};

use super::layers::{
    CPU_POLICY, EVICTION_HARD, Entry, KUBE_RESERVED, Layers, MEMORY_AVAILABLE, MEMORY_POLICY,
    NodeLimit, RESERVED_CPUS, SYSTEM_RESERVED, TOPOLOGY_POLICY, TOPOLOGY_SCOPE,
};
use super::{KubeletSettings, Named, NodeReservation, Reservation, SettingsError, Threshold};

pub(super) fn settings(layers: Layers) -> Result<KubeletSettings, SettingsError> {
    let scalar = |setting| {
        layers
            .scalars
            .get(&setting)
            .filter(|entry| !entry.text.is_empty())
    };
    let map = |setting| layers.maps.get(&setting).into_iter().flatten();
    let eviction = map(EVICTION_HARD).find(|(signal, _)| *signal == MEMORY_AVAILABLE);
    Ok(KubeletSettings {
        cpu_manager_policy: policy(scalar(CPU_POLICY))?,
        memory_manager_policy: policy(scalar(MEMORY_POLICY))?,
        topology_manager_policy: policy(scalar(TOPOLOGY_POLICY))?,
        topology_manager_scope: policy(scalar(TOPOLOGY_SCOPE))?,
        kube_reserved: reservation(map(KUBE_RESERVED))?,
        system_reserved: reservation(map(SYSTEM_RESERVED))?,
        reserved_cpus: scalar(RESERVED_CPUS).map_or(Ok(CpuSet::new()), cpu_set)?,
        reserved_memory_by_node: by_node(&layers.reserved_memory)?,
        hard_eviction: eviction.map_or(Ok(Threshold::Off), |(_, entry)| threshold(entry))?,
        allocatable_ignores_eviction: layers.allocatable_ignores_eviction,
        sources: layers.sources,
    })
}

fn policy<P: Named + Default>(entry: Option<&Entry>) -> Result<P, SettingsError> {
    entry.map_or(Ok(P::default()), |entry| {
        P::find(&entry.text, str::eq).map_err(|problem| entry.error(problem))
    })
}

fn cpu_set(entry: &Entry) -> Result<CpuSet, SettingsError> {
    entry.text.parse().map_err(|error| entry.error(error))
}

fn reservation<'a>(
    entries: impl Iterator<Item = (&'a String, &'a Entry)>,
) -> Result<Reservation, SettingsError> {
    let mut reservation = Reservation::default();
    for (resource, entry) in entries {
        match resource.as_str() {
            "cpu" => reservation.cpu = amount(entry)?,
            "memory" => reservation.memory = bytes(entry)?,
            // Newer kubelets reserve more kinds of resource, and none of those concern us.
            _ => {}
        }
    }
    Ok(reservation)
}

fn by_node(limits: &[NodeLimit]) -> Result<BTreeMap<NumaId, NodeReservation>, SettingsError> {
    let mut nodes = BTreeMap::<_, NodeReservation>::new();
    let mut seen = BTreeSet::new();
    for NodeLimit {
        node,
        resource,
        amount,
    } in limits
    {
        let id = node
            .text
            .parse()
            .map_err(|_| node.error(format!("{:?} is not a NUMA node's number", node.text)))?;
        if !seen.insert((id, resource)) {
            return Err(amount.error(format!("is set twice for NUMA node {id}")));
        }
        let reserved = nodes.entry(NumaId(id)).or_default();
        if resource == "memory" {
            reserved.memory = bytes(amount)?;
        } else {
            let size = page_size(resource).ok_or_else(|| {
                amount.error("is neither memory nor hugepages such as hugepages-2Mi")
            })?;
            reserved.hugepages.insert(size, bytes(amount)?);
        }
    }
    Ok(nodes)
}

fn page_size(resource: &str) -> Option<Bytes> {
    let size: Quantity = resource.strip_prefix("hugepages-")?.parse().ok()?;
    size.to_units().filter(|size| *size > 0).map(Bytes)
}

fn threshold(entry: &Entry) -> Result<Threshold, SettingsError> {
    match entry.text.strip_suffix('%') {
        None => bytes(entry).map(Threshold::Amount),
        // The kubelet takes exactly these two spellings to mean "never evict".
        Some("0" | "100") => Ok(Threshold::Off),
        Some(number) => match number.parse::<f32>() {
            Ok(percent) if (0.0..=100.0).contains(&percent) => {
                Ok(Threshold::Share(percent / 100.0))
            }
            _ => Err(entry.error(format!(
                "{:?} is not a percentage from 0% to 100%",
                entry.text
            ))),
        },
    }
}

fn amount(entry: &Entry) -> Result<Quantity, SettingsError> {
    match entry.text.trim().parse() {
        Ok(amount) if amount >= Quantity::ZERO => Ok(amount),
        Ok(amount) => Err(entry.error(format!("{amount} is negative"))),
        Err(error) => Err(entry.error(error)),
    }
}

fn bytes(entry: &Entry) -> Result<Bytes, SettingsError> {
    amount(entry)?
        .to_units()
        .map(Bytes)
        .ok_or_else(|| entry.error("is too large"))
}
