//! Publishes the node's topology for other schedulers, with what claims hold, where the settings ask for it.

use std::collections::BTreeSet;
use std::convert::Infallible;

use kube::Client;
use numaloom_daemon::describe;
use numaloom_export::{Exporter, Format, Options, Report, Sources, Supplied};
use serde::Deserialize;
use tokio::sync::watch;

use crate::inventory::Inventory;
use crate::node::{Node, replace_if_different};
use crate::status::Notice;

/// Which objects to publish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ExportSettings {
    numatopology: bool,
    node_resource_topology: bool,
}

impl ExportSettings {
    fn formats(self) -> Vec<Format> {
        let formats = [
            self.numatopology.then_some(Format::Numatopology),
            (self.node_resource_topology).then_some(Format::NodeResourceTopology),
        ];
        formats.into_iter().flatten().collect()
    }
}

/// A change of the node's labels can change its settings, and then the export starts anew.
pub(crate) async fn run(node: &Node, client: &Client) {
    let mut inventory = node.inventory.subscribe();
    let wanted = |inventory: &Inventory| match inventory.complete {
        true => inventory.settings.export.formats(),
        false => Vec::new(),
    };
    loop {
        let formats = wanted(&node.inventory());
        let parts = watch::Sender::default();
        tokio::select! {
            never = export(node, client, formats.clone(), &parts), if !formats.is_empty() => match never {},
            _ = inventory.wait_for(|inventory| wanted(inventory) != formats) => {}
        }
        for part in parts.borrow().iter() {
            node.notices.set(part, Vec::new());
        }
    }
}

/// `parts` gets the sources of its notices.
async fn export(
    node: &Node,
    client: &Client,
    formats: Vec<Format>,
    parts: &watch::Sender<BTreeSet<&'static str>>,
) -> Infallible {
    let exporter = match Exporter::new(&node.options.node_name, sources(&node.options)) {
        Ok(exporter) => exporter,
        Err(error) => {
            tracing::error!("cannot publish the topology: {}", describe(&error));
            return std::future::pending().await;
        }
    };
    let (mut inventory, mut ledger) = (node.inventory.subscribe(), node.ledger.subscribe());
    let supplied = watch::Sender::new(known(node));
    let mut options = Options::default();
    options.formats = formats;
    options.period = node.inventory().settings.rescan_period();
    options.supplied = Some(supplied.subscribe());

    let report = |report| {
        if let Report::Problems(part, problems) = report {
            // A simulated node has no kubelet to miss.
            let problems =
                (problems.into_iter()).filter(|problem| problem.blocking || node.options.enforce);
            let notices = problems.map(|problem| Notice::new(problem.reason, problem.message));
            node.notices.set(part, notices.collect());
            parts.send_if_modified(|parts| parts.insert(part));
        }
    };
    let supply = async {
        loop {
            tokio::select! {
                _ = inventory.changed() => {}
                _ = ledger.changed() => {}
            }
            replace_if_different(&supplied, known(node));
        }
    };
    tokio::select! {
        never = numaloom_export::run(exporter, client.clone(), options, report) => never,
        never = supply => never,
    }
}

fn sources(options: &crate::Options) -> Sources {
    // A root may be a snapshot with only `sys/`.
    let on_host = options.on_host(&options.kubelet_dir);
    let kubelet_dir = if on_host.is_dir() {
        &on_host
    } else {
        &options.kubelet_dir
    };
    Sources::with_kubelet_dir(&options.root, kubelet_dir)
}

fn known(node: &Node) -> Supplied {
    let inventory = node.inventory();
    let mut known = Supplied::default();
    known.machine = inventory.machine.clone();
    known.settings = inventory.kubelet.clone();
    known.ledger = node.ledger.borrow().clone();
    known.gpus = (inventory.offer.gpus.iter())
        .map(|offer| offer.gpu.pci_address)
        .collect();
    known
}
