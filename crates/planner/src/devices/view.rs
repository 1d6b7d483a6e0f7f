//! The devices that each node can use, in the order in which the scheduler tries them.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::{CounterSet, Inventory, Pool, Shape, Slice, Taken};
use crate::reach::{Identity, Reach};
use crate::util::{HashMap, HashSet, Id};

pub(crate) struct View {
    pub(crate) devices: Vec<usize>,
    pub(crate) flaws: Vec<Flaw>,
    pools: Vec<usize>,
    layout: Id<Layout>,
    /// Forgotten when one of its pools changes.
    pub(super) state: Option<Id<State>>,
}

/// A pool that is out of use.
pub(crate) struct Flaw {
    /// As `driver/pool`.
    pub(crate) pool: String,
    pub(crate) problem: String,
    pub(crate) devices: Vec<usize>,
}

/// Each device's shape, and the position of its pool among the view's.
pub(super) type Layout = Vec<(Id<Shape>, usize)>;

/// Nodes in one state give one answer to any claim that reads no device's own values.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct State {
    layout: Id<Layout>,
    taken: Vec<(usize, Taken)>,
    counters: Vec<Vec<CounterSet>>,
}

impl Inventory {
    /// Once, when all slices are in.
    pub(crate) fn make_views<'a>(&mut self, nodes: impl Iterator<Item = &'a Identity>) {
        for pool in &mut self.pools {
            pool.devices.sort_by_key(|&it| &self.devices[it].name);
        }
        let counter_flaws: Vec<_> = self.pools.iter().map(|it| self.counter_flaw(it)).collect();
        let mut slices = std::mem::take(&mut self.slices);
        slices.sort_by(|a, b| a.name.cmp(&b.name));
        let mut local: HashMap<SmolStr, Vec<&Slice>> = HashMap::default();
        let mut roaming = Vec::new();
        for slice in &slices {
            match slice.reach.map(|it| &*self.reaches[it]) {
                Some(Reach::Node(name)) => local.entry(name.clone()).or_default().push(slice),
                _ => roaming.push(slice),
            }
        }
        for node in nodes {
            let mut near = local.remove(&node.name).unwrap_or_default();
            near.extend(roaming.iter().filter(|slice| match slice.reach {
                Some(reach) => self.reaches[reach].includes(node),
                None => slice.devices.clone().any(|it| self.reaches(it, node)),
            }));
            near.sort_by_key(|it| &it.name);
            self.add_view(node, &near, &counter_flaws);
        }
        self.texts = HashMap::default();
    }

    fn reaches(&self, device: usize, node: &Identity) -> bool {
        self.reaches[self.devices[device].reach].includes(node)
    }

    fn add_view(&mut self, node: &Identity, near: &[&Slice], counter_flaws: &[Option<String>]) {
        let mut by_pool: BTreeMap<_, Vec<&Slice>> = BTreeMap::new();
        for slice in near {
            let pool = &self.pools[slice.pool];
            by_pool
                .entry((pool.driver.clone(), pool.name.clone()))
                .or_default()
                .push(slice);
        }
        let (mut usable, mut flaws) = (Vec::new(), Vec::new());
        for (key, mut slices) in by_pool {
            let newest = slices
                .iter()
                .max_by_key(|it| self.pools[it.pool].generation);
            let Some(&&Slice {
                pool, pool_size, ..
            }) = newest
            else {
                continue;
            };
            slices.retain(|it| it.pool == pool);
            let published = self.pools[pool].slices;
            // An API server demands a count, so a slice without one was written by hand, and its pool is all there.
            let pool_size = match pool_size {
                0 => i64::try_from(published).unwrap_or_default(),
                stated => stated,
            };
            let whole = |count: usize| i64::try_from(count) == Ok(pool_size);
            if !whole(slices.len()) && self.generations[&key][0] != pool {
                continue;
            }
            let mut devices: Vec<_> = slices.iter().flat_map(|it| it.devices.clone()).collect();
            let flaw = match whole(slices.len()) || whole(published) {
                true => self
                    .name_flaw(&devices)
                    .or_else(|| counter_flaws[pool].clone()),
                false => Some(format!(
                    "it is incomplete, with {published} of {pool_size} slices"
                )),
            };
            if let Some(problem) = flaw {
                flaws.push(Flaw {
                    pool: format!("{}/{}", key.0, key.1),
                    problem,
                    devices,
                });
                continue;
            }
            let waits = devices
                .iter()
                .any(|&it| self.shape(it).binding_conditions.is_some());
            devices.retain(|&it| self.reaches(it, node));
            usable.push((waits, pool, devices));
        }
        // Pools whose devices would make the pod wait come last.
        usable.sort_by_key(|it| it.0);

        let (mut devices, mut pools, mut layout) = (Vec::new(), Vec::new(), Vec::new());
        for (_, pool, members) in usable {
            layout.extend(
                members
                    .iter()
                    .map(|&it| (self.devices[it].shape, pools.len())),
            );
            devices.extend(members);
            pools.push(pool);
            self.pools[pool].viewers.push(self.views.len());
        }
        self.views.push(View {
            devices,
            flaws,
            pools,
            layout: self.layouts.intern(layout),
            state: None,
        });
    }

    fn name_flaw(&self, devices: &[usize]) -> Option<String> {
        let mut seen = HashSet::with_capacity_and_hasher(devices.len(), Default::default());
        let twice = devices
            .iter()
            .map(|&it| &self.devices[it].name)
            .find(|it| !seen.insert(*it))?;
        Some(format!("it has the device {twice} twice"))
    }

    fn counter_flaw(&self, pool: &Pool) -> Option<String> {
        let mut sets = HashMap::default();
        if let Some(twice) = pool
            .sets
            .iter()
            .find(|it| sets.insert(&it.name, *it).is_some())
        {
            return Some(format!("it has the counter set {} twice", twice.name));
        }
        pool.devices
            .iter()
            .flat_map(|&it| &self.shape(it).draws)
            .find_map(|draw| {
                let Some(set) = sets.get(&draw.set) else {
                    return Some(format!("it has no counter set {}", draw.set));
                };
                let (name, _) = draw
                    .amounts
                    .iter()
                    .find(|(name, _)| set.counters.iter().all(|it| it.name != *name))?;
                Some(format!(
                    "its counter set {} has no counter {name}",
                    draw.set
                ))
            })
    }

    /// `None` for a node with a flawed pool, whose answers name it.
    pub(crate) fn state(&mut self, node: usize) -> Option<Id<State>> {
        let view = &mut self.views[node];
        if view.state.is_none() && view.flaws.is_empty() {
            let taken = view.devices.iter().enumerate();
            let taken = taken.filter_map(|(position, &it)| {
                Some((position, self.devices[it].taken.as_deref()?.clone()))
            });
            let counters = view
                .pools
                .iter()
                .map(|&it| self.pools[it].sets.clone())
                .collect();
            view.state = Some(self.states.intern(State {
                layout: view.layout,
                taken: taken.collect(),
                counters,
            }));
        }
        view.state
    }
}
