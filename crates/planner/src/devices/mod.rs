//! Every device of the cluster, and what is taken of each.

mod read;
mod shape;
mod view;

use k8s_openapi::api::resource::v1::Device as ApiDevice;
use numaloom_accounting::{Cost, Quantity, Resources};
use smol_str::SmolStr;

pub(crate) use shape::{Draw, Groups, Scalar, Shape, Values};
pub(crate) use view::{Flaw, State, View};

use crate::reach::Reach;
use crate::util::{HashMap, HashSet, Id, Interner, grown, minus, plus};

#[derive(Default)]
pub(crate) struct Inventory {
    pub(crate) shapes: Interner<Shape>,
    pub(crate) reaches: Interner<Reach>,
    pub(crate) devices: Vec<Device>,
    pub(crate) pools: Vec<Pool>,
    /// One for each node, in the nodes' order.
    pub(crate) views: Vec<View>,
    /// The generations of each pool, by driver and name.
    generations: HashMap<(SmolStr, SmolStr), Vec<usize>>,
    slices: Vec<Slice>,
    /// Devices with nothing but `nodeAllocatableResources`, which is what the accounting library reads.
    costs: Vec<ApiDevice>,
    cost_ids: HashMap<Vec<u8>, usize>,
    /// The first few values of each text attribute, by its published name.
    texts: HashMap<String, HashSet<SmolStr>>,
    layouts: Interner<view::Layout>,
    states: Interner<State>,
}

pub(crate) struct Device {
    pub(crate) name: SmolStr,
    pub(crate) shape: Id<Shape>,
    pub(crate) reach: Id<Reach>,
    pub(crate) pool: usize,
    pub(crate) own: Box<[Values]>,
    pub(crate) taken: Option<Box<Taken>>,
}

impl Device {
    /// Whether a claim has all of it.
    pub(crate) fn is_held(&self) -> bool {
        self.taken.as_ref().is_some_and(|it| it.whole > 0)
    }

    pub(crate) fn used(&self, capacity: usize) -> Quantity {
        let used = self.taken.as_ref().and_then(|it| it.used.get(capacity));
        used.copied().unwrap_or_default()
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Taken {
    whole: usize,
    shares: usize,
    /// In the order of the shape's capacities.
    used: Vec<Quantity>,
}

/// What one result of an allocation holds.
#[derive(Clone)]
pub(crate) struct Hold {
    pub(crate) device: usize,
    /// In the order of the shape's capacities. `None` for the whole device.
    pub(crate) share: Option<Vec<Quantity>>,
}

/// One generation of a pool.
#[derive(Default)]
pub(crate) struct Pool {
    pub(crate) driver: SmolStr,
    pub(crate) name: SmolStr,
    pub(crate) sets: Vec<CounterSet>,
    generation: i64,
    slices: usize,
    /// Sorted by name, once the views are made.
    devices: Vec<usize>,
    /// The nodes that see it.
    viewers: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct CounterSet {
    pub(crate) name: SmolStr,
    pub(crate) counters: Vec<Counter>,
    /// Those of each device in use that draws on the set. Sorted.
    pub(crate) groups: Vec<Groups>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Counter {
    pub(crate) name: SmolStr,
    pub(crate) size: Quantity,
    pub(crate) used: Quantity,
}

struct Slice {
    name: String,
    pool: usize,
    /// How many slices it says that its pool has.
    pool_size: i64,
    /// `None` where each device has its own.
    reach: Option<Id<Reach>>,
    devices: std::ops::Range<usize>,
}

impl Inventory {
    pub(crate) fn shape(&self, device: usize) -> &Shape {
        &self.shapes[self.devices[device].shape]
    }

    pub(crate) fn attribute(&self, device: usize, domain: &str, id: &str) -> Option<&Values> {
        match self.shape(device).attribute(domain, id)? {
            Values::Own(index) => self.devices[device].own.get(*index),
            shared => Some(shared),
        }
    }

    /// The device in each generation that has it, the newest first.
    pub(crate) fn find<'a>(
        &'a self,
        driver: &str,
        pool: &str,
        name: &'a str,
    ) -> impl Iterator<Item = usize> + use<'a> {
        let generations = self.generations.get(&(driver.into(), pool.into()));
        generations.into_iter().flatten().filter_map(move |&pool| {
            let devices = &self.pools[pool].devices;
            let found = devices.binary_search_by(|&it| self.devices[it].name.as_str().cmp(name));
            found.ok().map(|it| devices[it])
        })
    }

    /// What these take from their node. `None` on overflow.
    pub(crate) fn cost<'a>(&self, holds: impl IntoIterator<Item = &'a Hold>) -> Option<Cost> {
        holds.into_iter().try_fold(Cost::default(), |sum, hold| {
            let shape = self.shape(hold.device);
            let Some(cost) = shape.cost else {
                return Some(sum);
            };
            sum.checked_add(
                &Cost::of_device(&shape.driver, &self.costs[cost], &self.consumed(hold)).ok()?,
            )
        })
    }

    pub(crate) fn consumed(&self, hold: &Hold) -> Resources {
        let names = self
            .shape(hold.device)
            .capacities
            .iter()
            .map(|it| it.name.to_string());
        names.zip(hold.share.iter().flatten().copied()).collect()
    }

    pub(crate) fn take(&mut self, hold: &Hold) {
        self.book(hold, true);
    }

    pub(crate) fn release(&mut self, hold: &Hold) {
        self.book(hold, false);
    }

    fn book(&mut self, hold: &Hold, taking: bool) {
        let apply = if taking { plus } else { minus };
        let device = &mut self.devices[hold.device];
        let was_idle = device.taken.is_none();
        let taken = device.taken.get_or_insert_default();
        let count = if hold.share.is_some() {
            &mut taken.shares
        } else {
            &mut taken.whole
        };
        *count = if taking { *count + 1 } else { *count - 1 };
        for (index, &amount) in hold.share.iter().flatten().enumerate() {
            let used = grown(&mut taken.used, index);
            *used = apply(*used, amount);
        }
        device.taken.take_if(|it| it.whole + it.shares == 0);

        let pool = &mut self.pools[device.pool];
        for &node in &pool.viewers {
            self.views[node].state = None;
        }
        // A device draws on its counters once, however many share it.
        if was_idle == device.taken.is_none() {
            return;
        }
        for draw in &self.shapes[device.shape].draws {
            let Some(set) = pool.sets.iter_mut().find(|it| it.name == draw.set) else {
                continue;
            };
            for (name, amount) in &draw.amounts {
                if let Some(counter) = set.counters.iter_mut().find(|it| it.name == *name) {
                    counter.used = apply(counter.used, *amount);
                }
            }
            match set.groups.binary_search(&draw.groups) {
                Ok(index) if !taking => drop(set.groups.remove(index)),
                Ok(index) | Err(index) => set.groups.insert(index, draw.groups.clone()),
            }
        }
    }
}
