//! Keeps every container's cgroup in step with the ledger.
//!
//! There are two ways in. The NRI plugin answers the runtime, so a container is right from its first instruction and
//! the runtime's own record agrees. The sweep writes cgroup files, for changes that no container event follows, such
//! as the end of a claim. NRI's unsolicited update would serve for those, but can deadlock a runtime whose NRI
//! library is older than 0.12.1.

mod cgroups;
mod containers;
mod finish;
mod limits;
mod plugin;
#[cfg(test)]
mod tests;

use std::time::Duration;

use numaloom_api::DRIVER;
use numaloom_daemon::cluster::Backoff;
use numaloom_daemon::describe;
use numaloom_nri::{Event, Registration};

use crate::node::{Node, blocking, replace_if_different};
use crate::status::{Need, Notice};
pub(crate) use cgroups::hugepages_in_use;
pub(crate) use containers::Containers;
use limits::Rules;
use plugin::Enforcer;

/// Early, so that plugins after us see a container's final CPUs.
const PLUGIN_INDEX: u8 = 10;

const EVENTS: [Event; 7] = [
    Event::CreateContainer,
    Event::PostStartContainer,
    Event::UpdateContainer,
    Event::StopContainer,
    Event::RemoveContainer,
    Event::StopPodSandbox,
    Event::RemovePodSandbox,
];

pub(crate) async fn run(node: &Node) {
    if node.options.enforce {
        tokio::join!(stay_connected(node), keep_sweeping(node));
    }
}

async fn stay_connected(node: &Node) {
    let registration = Registration::new(DRIVER, PLUGIN_INDEX, EVENTS);
    // Containers start unpinned while we are away, so the pauses stay short.
    let fresh_backoff = || Backoff::up_to(Duration::from_secs(1));
    let mut backoff = fresh_backoff();
    loop {
        let ended = numaloom_nri::serve(
            &node.options.nri_socket,
            &registration,
            &Enforcer::new(node),
        )
        .await;
        if replace_if_different(&node.runtime_connected, false) {
            backoff = fresh_backoff();
        }
        node.readiness.wait_for(
            Need::Runtime,
            format!("{}; is NRI enabled in the runtime?", describe(&ended)),
        );
        backoff.pause().await;
    }
}

async fn keep_sweeping(node: &Node) {
    let (mut ledger, mut inventory, mut containers) = (
        node.ledger.subscribe(),
        node.inventory.subscribe(),
        node.containers.subscribe(),
    );
    let mut pods = node.pods.subscribe();
    let mut missed = Vec::new();
    loop {
        // The period catches what no event tells of, such as systemd putting back the runtime's older values.
        tokio::select! {
            _ = ledger.changed() => {}
            _ = inventory.changed() => {}
            _ = containers.changed() => {}
            _ = pods.changed() => {}
            () = tokio::time::sleep(node.inventory().settings.rescan_period()) => {}
        }
        missed = sweep(node, &missed).await;
    }
}

/// Returns the containers whose cgroup it did not find. `missed` are those of the sweep before.
async fn sweep(node: &Node, missed: &[String]) -> Vec<String> {
    let inventory = node.inventory();
    let period = inventory.settings.rescan_period();
    let targets = node.containers.borrow().targets(
        &Rules::new(&inventory, &node.ledger.borrow()),
        &node.pods.borrow(),
    );
    let outcome = blocking(move || cgroups::apply(&targets, &inventory.machine)).await;
    node.metrics.cgroup_writes.inc_by(outcome.writes);
    node.containers.send_if_modified(|containers| {
        outcome.corrected.iter().for_each(|id| containers.doubt(id));
        false
    });

    // A container that has just ended loses its cgroup before we hear of it, so one miss means nothing.
    let missed_twice = (outcome.not_found.iter()).filter(|id| missed.contains(id));
    let containers = node.containers.borrow();
    let lost = missed_twice
        .filter_map(|id| containers.has_run_for(id, period))
        .next()
        .map(|(name, pod)| {
            let message = format!(
                "the cgroup of container {name} of the pod with UID {pod} is not where its runtime says, \
                 so it follows the shared pool only when another container is created"
            );
            Notice::new("CgroupNotFound", message)
        });
    let unwritable =
        (outcome.first_error).map(|error| Notice::new("CgroupUnwritable", describe(&error)));
    node.notices
        .set("sweep", lost.into_iter().chain(unwritable).collect());
    outcome.not_found
}
