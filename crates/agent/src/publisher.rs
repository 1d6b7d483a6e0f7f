//! Keeps the node's ResourceSlices equal to its offer, and writes nothing while they are.
//!
//! The watch only wakes it. Each decision is made on a fresh list, so a late event never causes a write.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::resource::v1::{ResourceSlice, ResourceSliceSpec};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Api, Client, ResourceExt};
use numaloom_api::{DRIVER, SliceOptions, needs_padding, resource_slices};
use tokio::sync::Notify;

use crate::cluster::{self, ApiError, Backoff, ask};
use crate::config::Padding;
use crate::error::describe;
use crate::inventory::Inventory;
use crate::node::Node;
use crate::status::{Need, Notice};

pub(crate) async fn run(node: &Node, client: &Client) {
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
    let publish = async {
        // Devices that prepare could not serve would only strand pods here.
        node.until_able_to_serve().await;
        let mut publisher = Publisher {
            node,
            client,
            selector: &selector,
            memory: Memory::default(),
            version: None,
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
            }
        }
    };
    tokio::join!(watch, publish);
}

struct Publisher<'a> {
    node: &'a Node,
    client: &'a Client,
    selector: &'a str,
    memory: Memory,
    /// Read once. In an upgrade the scheduler lags behind the API server, and needs padding for longer.
    version: Option<String>,
}

impl Publisher<'_> {
    async fn publish(&mut self) -> Result<(), ApiError> {
        let inventory = self.node.inventory();
        if !inventory.complete {
            return Ok(());
        }
        let wanted = resource_slices(&inventory.offer, &self.slice_options(&inventory).await?);
        let api = Api::<ResourceSlice>::all(self.client.clone());
        let present = ask(api.list(&ListParams::default().fields(self.selector)))
            .await?
            .items;

        for write in self.memory.writes(wanted, &present) {
            match write {
                Write::Put(slice) => {
                    let (name, post) = (slice.name_any(), PostParams::default());
                    let stored = match slice.metadata.resource_version {
                        None => ask(api.create(&post, &slice)).await?,
                        Some(_) => ask(api.replace(&name, &post, &slice)).await?,
                    };
                    tracing::info!(
                        slice = name,
                        generation = slice.spec.pool.generation,
                        "published"
                    );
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
        options.padded = match inventory.settings.slice_padding {
            Padding::Auto => self.version.as_deref().is_none_or(needs_padding),
            forced => forced == Padding::Always,
        };
        Ok(options)
    }
}

#[derive(Debug, PartialEq)]
enum Write {
    /// An update where it has a resource version, and otherwise a creation.
    Put(Box<ResourceSlice>),
    Delete(String),
}

#[derive(Default)]
struct Memory {
    /// What was sent and what was stored, for the slices where the two differ. An API server silently drops the
    /// fields of a feature gate that is off, and sending them again would never end.
    pruned: BTreeMap<String, (ResourceSliceSpec, ResourceSliceSpec)>,
}

impl Memory {
    fn writes(&mut self, mut wanted: Vec<ResourceSlice>, present: &[ResourceSlice]) -> Vec<Write> {
        self.pruned
            .retain(|name, _| wanted.iter().any(|slice| slice.name_any() == *name));
        let twin = |slice: &ResourceSlice| {
            present
                .iter()
                .find(|other| other.metadata.name == slice.metadata.name)
        };
        let surplus: Vec<_> = present
            .iter()
            .map(ResourceExt::name_any)
            .filter(|name| wanted.iter().all(|slice| slice.name_any() != *name))
            .collect();

        // A scheduler uses only a whole pool of the newest generation. So a lost slice comes back at the
        // generation of the rest, and any other change moves all of them to the next.
        let generation = present
            .iter()
            .map(|slice| slice.spec.pool.generation)
            .max()
            .unwrap_or(1);
        wanted
            .iter_mut()
            .for_each(|slice| slice.spec.pool.generation = generation);
        let changed = !surplus.is_empty()
            || wanted
                .iter()
                .any(|slice| twin(slice).is_some_and(|stored| !self.is_current(slice, stored)));

        let mut writes = Vec::new();
        for mut slice in wanted {
            slice.spec.pool.generation = generation.saturating_add(changed.into());
            match twin(&slice) {
                Some(_) if !changed => continue,
                // Others' labels and annotations stay.
                Some(stored) => {
                    let owner_references = slice.metadata.owner_references.take();
                    slice.metadata = kube::api::ObjectMeta {
                        owner_references,
                        ..stored.metadata.clone()
                    };
                }
                None => {}
            }
            writes.push(Write::Put(Box::new(slice)));
        }
        writes.extend(surplus.into_iter().map(Write::Delete));
        writes
    }

    fn is_current(&self, wanted: &ResourceSlice, stored: &ResourceSlice) -> bool {
        let as_pruned = |(sent, kept): &(_, _)| (sent, kept) == (&wanted.spec, &stored.spec);
        let same_spec = wanted.spec == stored.spec
            || self.pruned.get(&wanted.name_any()).is_some_and(as_pruned);
        same_spec && wanted.owner_references() == stored.owner_references()
    }

    fn remember(&mut self, name: String, sent: ResourceSliceSpec, stored: ResourceSliceSpec) {
        if sent == stored {
            self.pruned.remove(&name);
        } else {
            self.pruned.insert(name, (sent, stored));
        }
    }

    fn notice(&self) -> Option<Notice> {
        let shareable = |spec: &ResourceSliceSpec| {
            spec.devices
                .iter()
                .flatten()
                .any(|device| device.allow_multiple_allocations == Some(true))
        };
        let (name, (sent, stored)) = self.pruned.first_key_value()?;
        let message = if shareable(sent) && !shareable(stored) {
            "the API server drops the fields of consumable capacity, so no claim for CPUs or memory can be served; \
             turn on the DRAConsumableCapacity feature gate, and then restart the agent"
                .to_owned()
        } else {
            format!(
                "the API server did not store ResourceSlice {name} as it was sent; a feature gate may be off"
            )
        };
        Some(Notice::new("SliceFieldsDropped", message))
    }
}

#[cfg(test)]
mod tests {
    use numaloom_placement::{Offer, Policy};
    use numaloom_topology::Machine;

    use super::*;

    /// A pool of two slices, or of one with `gpus` off.
    fn pool(gpus: bool) -> Vec<ResourceSlice> {
        let mut machine = Machine::built_in("dgx-h100").unwrap();
        machine.gpus = vec![machine.gpus[0].clone(); if gpus { 130 } else { 0 }];
        let mut options = SliceOptions::default();
        options.node_name = "n".into();
        resource_slices(&Offer::new(&machine, &Policy::default()), &options)
    }

    fn at(generation: i64, mut slices: Vec<ResourceSlice>) -> Vec<ResourceSlice> {
        slices
            .iter_mut()
            .for_each(|slice| slice.spec.pool.generation = generation);
        slices
    }

    fn put(slice: &ResourceSlice) -> Write {
        Write::Put(Box::new(slice.clone()))
    }

    #[test]
    fn a_lost_slice_comes_back_at_the_generation_of_the_rest() {
        let stored = at(7, pool(true));
        assert_eq!(Memory::default().writes(pool(true), &stored), []);
        assert_eq!(
            Memory::default().writes(pool(true), &stored[1..]),
            [put(&stored[0])]
        );
    }

    #[test]
    fn a_change_moves_the_pool_to_the_next_generation() {
        let writes = Memory::default().writes(pool(false), &at(7, pool(true)));
        assert_eq!(
            writes,
            [
                put(&at(8, pool(false))[0]),
                Write::Delete("n-numaloom.dev-1".into())
            ]
        );
    }

    #[test]
    fn a_pruned_field_is_sent_once_and_reported() {
        let mut stored = pool(false);
        stored[0]
            .spec
            .devices
            .iter_mut()
            .flatten()
            .for_each(|device| device.allow_multiple_allocations = None);
        let mut memory = Memory::default();
        memory.remember(
            stored[0].name_any(),
            pool(false).remove(0).spec,
            stored[0].spec.clone(),
        );
        assert_eq!(memory.writes(pool(false), &stored), []);
        assert!(
            memory
                .notice()
                .unwrap()
                .message
                .contains("DRAConsumableCapacity")
        );

        stored[0].spec.devices = None;
        assert_eq!(
            memory.writes(pool(false), &stored).len(),
            1,
            "someone's edit is still undone"
        );
    }
}
