//! Which writes turn the stored slices into the wanted ones. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{ResourceSlice, ResourceSliceSpec};
use kube::ResourceExt;

use crate::status::Notice;

#[derive(Debug, PartialEq)]
pub(super) enum Write {
    /// An update where it has a resource version, and otherwise a creation.
    Put(Box<ResourceSlice>),
    Delete(String),
}

#[derive(Default)]
pub(super) struct Memory {
    /// What was sent and what was stored, for the slices where the two differ. An API server silently drops the
    /// fields of a feature gate that is off, and sending them again would never end.
    pruned: BTreeMap<String, (ResourceSliceSpec, ResourceSliceSpec)>,
}

impl Memory {
    pub(super) fn writes(
        &mut self,
        mut wanted: Vec<ResourceSlice>,
        present: &[ResourceSlice],
    ) -> Vec<Write> {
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

    pub(super) fn remember(
        &mut self,
        name: String,
        sent: ResourceSliceSpec,
        stored: ResourceSliceSpec,
    ) {
        if sent == stored {
            self.pruned.remove(&name);
        } else {
            self.pruned.insert(name, (sent, stored));
        }
    }

    /// Whether the API server dropped `nodeAllocatableResources`.
    pub(super) fn costs_were_dropped(&self) -> bool {
        (self.pruned.values())
            .any(|(sent, stored)| without_costs(sent) != *sent && without_costs(stored) == *stored)
    }

    pub(super) fn notice(&self) -> Option<Notice> {
        let shareable = |spec: &ResourceSliceSpec| {
            spec.devices
                .iter()
                .flatten()
                .any(|device| device.allow_multiple_allocations == Some(true))
        };
        // Dropped costs are how the accounting mode is found, and are reported with that.
        let (name, (sent, stored)) = (self.pruned.iter())
            .find(|(_, (sent, stored))| without_costs(sent) != without_costs(stored))?;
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

fn without_costs(spec: &ResourceSliceSpec) -> ResourceSliceSpec {
    let mut spec = spec.clone();
    for device in spec.devices.iter_mut().flatten() {
        device.node_allocatable_resources = None;
    }
    spec
}

#[cfg(test)]
mod tests {
    use numaloom_api::{SliceOptions, resource_slices};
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
