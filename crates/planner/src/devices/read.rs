//! ResourceSlices into the inventory.

use std::collections::BTreeMap;
use std::fmt::Display;

use k8s_openapi::api::resource::v1::{self as api, DeviceTaintRule, ResourceSlice};
use numaloom_accounting::{Cost, Quantity, Resources};
use smol_str::SmolStr;

use super::shape::{Attribute, Capacity, Policy};
use super::{Counter, CounterSet, Device, Draw, Inventory, Pool, Scalar, Shape, Slice, Values};
use crate::Error;
use crate::error::{Object, given};
use crate::reach::Reach;
use crate::taints::Taint;

/// A text attribute with more values than this across the cluster tells devices apart, and is kept with each.
const MAX_SHARED_TEXTS: usize = 128;

impl Inventory {
    pub(crate) fn add_slice(&mut self, mut slice: ResourceSlice) -> Result<(), Error> {
        let mut listed = slice.spec.devices.take().unwrap_or_default();
        let (object, spec) = (Object::new("ResourceSlice", &slice.metadata), &slice.spec);
        let reach = Reach::of_fields(
            object,
            "spec",
            (&spec.node_name, spec.all_nodes, &spec.node_selector),
        )?;
        let per_device = reach == Reach::Nowhere && spec.per_device_node_selection == Some(true);
        let reach = (!per_device).then(|| self.reaches.intern(reach));

        let mut devices: Vec<Device> = Vec::with_capacity(listed.len());
        for index in 0..listed.len() {
            let name = SmolStr::from(std::mem::take(&mut listed[index].name));
            let device = &listed[index];
            // Padding, and virtual functions, come in long runs that differ only by name.
            if let Some(last) = devices.last().filter(|_| listed[index - 1] == *device) {
                devices.push(Device {
                    name,
                    own: last.own.clone(),
                    taken: None,
                    ..*last
                });
                continue;
            }
            let field = format_args!("spec.devices[{index}]");
            let (shape, own) = self.read_shape(object, field, spec, device)?;
            let reach = match reach {
                Some(reach) => reach,
                None => {
                    let fields = (&device.node_name, device.all_nodes, &device.node_selector);
                    self.reaches
                        .intern(Reach::of_fields(object, field, fields)?)
                }
            };
            devices.push(Device {
                name,
                shape: self.shapes.intern(shape),
                reach,
                pool: 0,
                own: own.into(),
                taken: None,
            });
        }
        let sets = spec
            .shared_counters
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, set)| {
                let counters = amounts(
                    object,
                    format_args!("spec.sharedCounters[{index}]"),
                    &set.counters,
                )?
                .into_iter();
                let counters = counters
                    .map(|(name, size)| Counter {
                        name,
                        size,
                        used: Quantity::ZERO,
                    })
                    .collect();
                Ok(CounterSet {
                    name: set.name.as_str().into(),
                    counters,
                    groups: Vec::new(),
                })
            });
        let sets = sets.collect::<Result<Vec<_>, Error>>()?;

        let pool = self.pool(spec);
        let range = self.devices.len()..self.devices.len() + devices.len();
        self.devices
            .extend(devices.into_iter().map(|it| Device { pool, ..it }));
        self.pools[pool].devices.extend(range.clone());
        self.pools[pool].sets.extend(sets);
        self.pools[pool].slices += 1;
        let pool_size = spec.pool.resource_slice_count;
        self.slices.push(Slice {
            name: object.name().to_owned(),
            pool,
            pool_size,
            reach,
            devices: range,
        });
        Ok(())
    }

    fn pool(&mut self, spec: &api::ResourceSliceSpec) -> usize {
        let (driver, name) = (SmolStr::new(&spec.driver), SmolStr::new(&spec.pool.name));
        let generation = spec.pool.generation;
        let generations = self
            .generations
            .entry((driver.clone(), name.clone()))
            .or_default();
        match generations.binary_search_by(|&it| generation.cmp(&self.pools[it].generation)) {
            Ok(index) => generations[index],
            Err(index) => {
                generations.insert(index, self.pools.len());
                self.pools.push(Pool {
                    driver,
                    name,
                    generation,
                    ..Pool::default()
                });
                self.pools.len() - 1
            }
        }
    }

    fn read_shape(
        &mut self,
        object: Object<'_>,
        field: impl Display,
        slice: &api::ResourceSliceSpec,
        device: &api::Device,
    ) -> Result<(Shape, Vec<Values>), Error> {
        let (mut attributes, mut own) = (Vec::new(), Vec::new());
        for (name, attribute) in device.attributes.iter().flatten() {
            let mut values = values(attribute)
                .map_err(|it| object.error(format_args!("{field}.attributes[{name}]"), it))?;
            if matches!(&values, Values::One(Scalar::Text(text)) if self.tells_devices_apart(name, text))
            {
                own.push(std::mem::replace(&mut values, Values::Own(own.len())));
            }
            let (domain, id) = name.split_once('/').unwrap_or((&slice.driver, name));
            attributes.push(Attribute {
                domain: domain.into(),
                id: id.into(),
                values,
            });
        }
        let capacities = device.capacity.iter().flatten();
        let capacities = capacities
            .map(|(name, it)| capacity(object, format_args!("{field}.capacity[{name}]"), name, it));
        let draws = device
            .consumes_counters
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, it)| {
                Ok(Draw {
                    set: it.counter_set.as_str().into(),
                    amounts: amounts(
                        object,
                        format_args!("{field}.consumesCounters[{index}]"),
                        &it.counters,
                    )?,
                    groups: it
                        .compatibility_groups
                        .iter()
                        .flatten()
                        .map(|it| Scalar::Text(it.into()))
                        .collect(),
                })
            });
        let shape = Shape {
            driver: slice.driver.as_str().into(),
            attributes,
            capacities: capacities.collect::<Result<_, _>>()?,
            draws: draws.collect::<Result<_, Error>>()?,
            taints: device
                .taints
                .iter()
                .flatten()
                .filter_map(Taint::of_device)
                .collect(),
            shareable: device.allow_multiple_allocations == Some(true),
            binds_to_node: device.binds_to_node == Some(true),
            binding_conditions: device
                .binding_conditions
                .clone()
                .filter(|it| !it.is_empty()),
            binding_failure_conditions: device.binding_failure_conditions.clone(),
            skip_node_operations: slice.skip_node_operations.clone(),
            cost: self.read_cost(device).map_err(|it| {
                object.error(format_args!("{field}.nodeAllocatableResources"), it.kind())
            })?,
        };
        Ok((shape, own))
    }

    fn tells_devices_apart(&mut self, attribute: &str, value: &SmolStr) -> bool {
        let seen = match self.texts.get_mut(attribute) {
            Some(seen) => seen,
            None => self.texts.entry(attribute.to_owned()).or_default(),
        };
        seen.len() > MAX_SHARED_TEXTS
            || (seen.insert(value.clone()) && seen.len() > MAX_SHARED_TEXTS)
    }

    fn read_cost(
        &mut self,
        device: &api::Device,
    ) -> Result<Option<usize>, numaloom_accounting::Error> {
        let Some(resources) = &device.node_allocatable_resources else {
            return Ok(None);
        };
        let key = serde_json::to_vec(resources).unwrap_or_default();
        if let Some(&known) = self.cost_ids.get(&key) {
            return Ok(Some(known));
        }
        let bare = api::Device {
            node_allocatable_resources: Some(resources.clone()),
            ..api::Device::default()
        };
        Cost::of_device("", &bare, &Resources::new())?;
        self.cost_ids.insert(key, self.costs.len());
        self.costs.push(bare);
        Ok(Some(self.costs.len() - 1))
    }

    /// A rule without a selector taints nothing.
    pub(crate) fn apply_taint_rule(&mut self, rule: &DeviceTaintRule) {
        let (Some(selector), Some(taint)) = (
            &rule.spec.device_selector,
            Taint::of_device(&rule.spec.taint),
        ) else {
            return;
        };
        let selects =
            |wanted: &Option<String>, name: &str| given(wanted).is_none_or(|it| it == name);
        let pools = self.pools.iter().filter(|it| {
            selects(&selector.driver, &it.driver) && selects(&selector.pool, &it.name)
        });
        for &index in pools.flat_map(|it| &it.devices) {
            let device = &mut self.devices[index];
            if selects(&selector.device, &device.name) {
                let mut shape = Shape::clone(&self.shapes[device.shape]);
                shape.taints.push(taint.clone());
                device.shape = self.shapes.intern(shape);
            }
        }
    }
}

fn values(attribute: &api::DeviceAttribute) -> Result<Values, String> {
    fn list<T>(items: &Option<Vec<T>>, scalar: impl Fn(&T) -> Scalar) -> Option<Values> {
        Some(Values::List(items.as_ref()?.iter().map(scalar).collect()))
    }
    let values = list(&attribute.ints, |it| Scalar::Int(*it))
        .or_else(|| list(&attribute.bools, |it| Scalar::Bool(*it)))
        .or_else(|| list(&attribute.strings, |it| Scalar::Text(it.into())))
        .or_else(|| list(&attribute.versions, |it| Scalar::Version(it.into())))
        .or_else(|| attribute.int.map(|it| Values::One(Scalar::Int(it))))
        .or_else(|| attribute.bool.map(|it| Values::One(Scalar::Bool(it))))
        .or_else(|| {
            attribute
                .string
                .as_ref()
                .map(|it| Values::One(Scalar::Text(it.into())))
        })
        .or_else(|| {
            attribute
                .version
                .as_ref()
                .map(|it| Values::One(Scalar::Version(it.into())))
        })
        .ok_or("it has no value; set int, bool, string or version, or a list of those")?;
    for item in values.items() {
        if let Scalar::Version(text) = item
            && text.parse::<semver::Version>().is_err()
        {
            return Err(format!("{text:?} is not a semantic version such as 1.2.3"));
        }
    }
    Ok(values)
}

fn capacity(
    object: Object<'_>,
    field: impl Display,
    name: &str,
    it: &api::DeviceCapacity,
) -> Result<Capacity, Error> {
    let read = |part: &str, text| object.quantity(format_args!("{field}.{part}"), text);
    let optional = |part: &str, text: Option<_>| text.map(|text| read(part, text)).transpose();
    let rules = it.request_policy.as_ref();
    let policy = match rules.map(|it| (&it.valid_range, &it.valid_values)) {
        Some((Some(range), _)) => Policy::Range {
            min: read("requestPolicy.validRange.min", &range.min)?,
            max: optional("requestPolicy.validRange.max", range.max.as_ref())?,
            step: optional("requestPolicy.validRange.step", range.step.as_ref())?,
        },
        Some((_, Some(values))) if !values.is_empty() => Policy::OneOf(
            values
                .iter()
                .map(|it| read("requestPolicy.validValues", it))
                .collect::<Result<_, _>>()?,
        ),
        _ => Policy::Any,
    };
    let default = optional(
        "requestPolicy.default",
        rules.and_then(|it| it.default.as_ref()),
    )?;
    Ok(Capacity {
        name: name.into(),
        size: read("value", &it.value)?,
        default,
        policy,
    })
}

fn amounts(
    object: Object<'_>,
    field: impl Display,
    counters: &BTreeMap<String, api::Counter>,
) -> Result<Vec<(SmolStr, Quantity)>, Error> {
    let read = |(name, it): (&String, &api::Counter)| {
        Ok((
            name.into(),
            object.quantity(format_args!("{field}.counters[{name}].value"), &it.value)?,
        ))
    };
    counters.iter().map(read).collect()
}
