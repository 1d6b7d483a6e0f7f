//! Keeps the node's ResourceSlices equal to its offer, and writes nothing while they are.
//!
//! The watch only wakes it. Each decision is made on a fresh list, so a late event never causes a write.

mod taints;
#[cfg(test)]
mod tests;
mod writes;

use std::time::Duration;

use k8s_openapi::api::resource::v1::ResourceSlice;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Api, Client, ResourceExt};
use numaloom_api::{DRIVER, SliceOptions, declare_costs, needs_padding, resource_slices};
use numaloom_daemon::cluster::{self, ApiError, Backoff, ask};
use numaloom_daemon::describe;
use numaloom_kubelet::RegistrationStatus;
use tokio::sync::{Notify, watch};

use crate::accounting::{self, Decision, Stance};
use crate::config::Padding;
use crate::inventory::Inventory;
use crate::node::Node;
use crate::status::Need;
use taints::{drops_taints, forget_taint_times};
use writes::{Memory, Write};

pub(crate) async fn run(
    node: &Node,
    client: &Client,
    mut registration: watch::Receiver<RegistrationStatus>,
) {
    let selector = format!(
        "spec.driver={DRIVER},spec.nodeName={}",
        node.options.node_name
    );
    let touched = Notify::new();
    let watch = cluster::watch(
        Api::<PartialObjectMeta<ResourceSlice>>::all(client.clone()),
        &selector,
        |event| {
            if matches!(
                event,
                Ok(Event::Apply(_) | Event::Delete(_) | Event::InitDone)
            ) {
                touched.notify_one();
            }
        },
    );
    let decision = watch::Sender::new(Decision::Unread);
    let publish = async {
        // Devices that prepare could not serve would only strand pods here.
        node.until_able_to_serve().await;
        let registered = |status: &_| matches!(status, RegistrationStatus::Registered);
        if node.options.enforce && registration.wait_for(registered).await.is_err() {
            return;
        }
        let mut publisher = Publisher {
            node,
            client,
            selector: &selector,
            memory: Memory::default(),
            version: None,
            decision: decision.subscribe(),
        };
        let mut inventory = node.inventory.subscribe();
        loop {
            let mut backoff = Backoff::up_to(Duration::from_secs(10));
            while let Err(error) = publisher.publish().await {
                node.readiness.wait_for(
                    Need::Slices,
                    format!("cannot publish: {}", describe(&error)),
                );
                backoff.pause().await;
            }
            node.readiness.have(Need::Slices);
            tokio::select! {
                () = touched.notified() => {}
                _ = inventory.changed() => {}
                _ = publisher.decision.changed() => {}
            }
        }
    };
    tokio::join!(
        watch,
        publish,
        accounting::follow_controller(node, client, &decision)
    );
}

struct Publisher<'a> {
    node: &'a Node,
    client: &'a Client,
    selector: &'a str,
    memory: Memory,
    /// Read once. In an upgrade the scheduler lags behind the API server, and needs padding for longer.
    version: Option<String>,
    decision: watch::Receiver<Decision>,
}

impl Publisher<'_> {
    async fn publish(&mut self) -> Result<(), ApiError> {
        let inventory = self.node.inventory();
        if !inventory.complete {
            return Ok(());
        }
        let stance = Stance::of(&inventory, &mut self.decision).await;
        let api = Api::<ResourceSlice>::all(self.client.clone());
        let mut options = self.slice_options(&inventory).await?;
        let mut wanted = resource_slices(&inventory.offer, &options);
        if drops_taints(&api, &wanted).await? {
            options.withdraw_unhealthy = true;
            wanted = resource_slices(&inventory.offer, &options);
        }
        if stance.declares_costs() {
            let overheads = &inventory.settings.accounting.gpu_overhead;
            (wanted.iter_mut()).for_each(|slice| declare_costs(slice, overheads));
        }
        let mut present = ask(api.list(&ListParams::default().fields(self.selector)))
            .await?
            .items;
        present.iter_mut().for_each(forget_taint_times);

        for write in self.memory.writes(wanted, &present) {
            match write {
                Write::Put(slice) => {
                    let (name, post) = (slice.name_any(), PostParams::default());
                    let mut stored = match slice.metadata.resource_version {
                        None => ask(api.create(&post, &slice)).await?,
                        Some(_) => ask(api.replace(&name, &post, &slice)).await?,
                    };
                    tracing::info!(
                        slice = name,
                        generation = slice.spec.pool.generation,
                        "published"
                    );
                    forget_taint_times(&mut stored);
                    self.memory.remember(name, slice.spec, stored.spec);
                }
                Write::Delete(name) => {
                    drop(ask(api.delete(&name, &DeleteParams::default())).await?)
                }
            }
            self.node.metrics.slice_writes.inc();
        }
        self.node
            .notices
            .set("publisher", self.memory.notice().into_iter().collect());
        stance.report(self.node, self.memory.costs_were_dropped());
        Ok(())
    }

    async fn slice_options(&mut self, inventory: &Inventory) -> Result<SliceOptions, ApiError> {
        if self.version.is_none() {
            self.version = Some(ask(self.client.apiserver_version()).await?.git_version);
        }
        let mut options = SliceOptions::default();
        options.node_name.clone_from(&self.node.options.node_name);
        options.node_uid.clone_from(&inventory.node_uid);
        options.simulated = inventory.machine.simulated.is_some();
        options.unhealthy_gpus.clone_from(&inventory.taints);
        options.padded = match inventory.settings.slice_padding {
            Padding::Auto => self.version.as_deref().is_none_or(needs_padding),
            forced => forced == Padding::Always,
        };
        Ok(options)
    }
}
