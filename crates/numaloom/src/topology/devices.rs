//! Draws a NUMA node's GPUs and NICs under their PCIe roots.

use std::collections::{BTreeMap, BTreeSet};

use numaloom_topology::{Gpu, Machine, MigId, MigInstance, Nic, NumaId, PciAddress};

use crate::output::printable;
use crate::text::{FAINT, GPU, NIC, Tree, count, group_by, paint};

/// More NICs than this of one vendor on one bus, or more names than this on a line, are counted.
const MAX_LISTED: usize = 4;

pub(super) fn by_root(machine: &Machine, node: Option<NumaId>) -> Vec<Tree> {
    let mut roots: BTreeMap<Option<&str>, Vec<Tree>> = BTreeMap::new();
    for gpu in machine.gpus.iter().filter(|gpu| gpu.numa_node == node) {
        roots
            .entry(gpu.pcie_root.as_deref())
            .or_default()
            .push(gpu_line(gpu));
    }
    let nics: Vec<&Nic> = machine
        .nics
        .iter()
        .filter(|nic| nic.numa_node == node)
        .collect();
    for (root, nics) in group_by(nics, |nic| nic.pcie_root.as_deref()) {
        roots.entry(root).or_default().extend(nic_lines(nics));
    }
    let root = |(root, devices): (Option<&str>, _)| {
        Tree::new(
            format!(
                "{}   {}",
                paint(FAINT, "PCIe root"),
                root.unwrap_or("unknown")
            ),
            devices,
        )
    };
    roots.into_iter().map(root).collect()
}

fn gpu_line(gpu: &Gpu) -> Tree {
    let by_id = || match gpu.device_id {
        0 => gpu.vendor_name(),
        id => format!("{} device {id:04x}", gpu.vendor_name()),
    };
    let mut facts = vec![gpu.product_name.clone().unwrap_or_else(by_id)];
    facts.extend(gpu.memory.map(|memory| memory.to_string()));
    facts.extend(gpu.link_group.clone());
    facts.extend(gpu.cdi_device.clone());
    facts.extend(gpu.mig_enabled.then(|| "MIG mode".to_owned()));
    let line = format!(
        "{} {}  {}",
        paint(GPU, "GPU"),
        gpu.pci_address,
        printable(&facts.join(", "))
    );
    Tree::new(line, gpu.mig_instances.iter().map(mig_line).collect())
}

fn mig_line(instance: &MigInstance) -> Tree {
    let memory = instance.memory.map(|memory| memory.to_string());
    let facts = [
        instance.profile.clone(),
        memory,
        instance.cdi_device.clone(),
    ];
    let facts = printable(&facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    let MigId {
        gpu_instance,
        compute_instance,
    } = instance.id;
    let line = format!(
        "{} {gpu_instance}/{compute_instance}  {facts}",
        paint(GPU, "MIG")
    );
    Tree::leaf(line.trim_end().to_owned())
}

/// Virtual functions are counted on the line of their physical function.
fn nic_lines(nics: Vec<&Nic>) -> Vec<Tree> {
    let present: BTreeSet<PciAddress> = nics.iter().map(|nic| nic.pci_address).collect();
    let parent = |nic: &Nic| {
        nic.physical_function
            .filter(|parent| *parent != nic.pci_address && present.contains(parent))
    };
    let (virtuals, listed): (Vec<&Nic>, Vec<&Nic>) =
        nics.into_iter().partition(|nic| parent(nic).is_some());

    let line = |nics: &[&Nic]| {
        let first = nics.first()?;
        let mut facts = vec![first.vendor_name()];
        let names = nics
            .iter()
            .flat_map(|nic| nic.interfaces.iter().chain(&nic.rdma_devices));
        let names: Vec<&str> = names.map(String::as_str).collect();
        if !names.is_empty() {
            let more = if names.len() > MAX_LISTED { " …" } else { "" };
            facts.push(names[..names.len().min(MAX_LISTED)].join(" ") + more);
        }
        if let [_, .., last] = nics {
            facts.push(format!(
                "{} functions up to {}",
                nics.len(),
                last.pci_address
            ));
        }
        let is_ours = |function: &&&Nic| {
            nics.iter()
                .any(|nic| function.physical_function == Some(nic.pci_address))
        };
        match virtuals.iter().filter(is_ours).count() {
            0 => {}
            functions => facts.push(count(functions, "virtual function")),
        }
        let facts = printable(&facts.join(", "));
        Some(Tree::leaf(format!(
            "{} {}  {facts}",
            paint(NIC, "NIC"),
            first.pci_address
        )))
    };

    let mut lines = Vec::new();
    for (_, alike) in group_by(listed, |nic| {
        (nic.pci_address.domain, nic.pci_address.bus, nic.vendor_id)
    }) {
        let per_line = if alike.len() > MAX_LISTED {
            alike.len()
        } else {
            1
        };
        lines.extend(alike.chunks(per_line).filter_map(line));
    }
    lines
}
