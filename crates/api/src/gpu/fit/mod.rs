//! Whether any node could serve a requirement if nothing else ran there, and why not.

mod facts;
mod node;
mod obstacle;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::DeviceSelector;
use numaloom_accounting::Quantity;
use numaloom_crds::{GpuClassParametersSpec, GpuRequirementsSpec};

use super::needs::{Needs, SpecError};
use crate::DRIVER;
use crate::accounting::{Probe, selects};
use crate::devices::shortened;
pub use facts::SliceFacts;
use facts::{Device, Devices};
use node::Node;

/// What a DeviceClass selects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Class {
    /// It is the one that these parameters stand for.
    Parameters(GpuClassParametersSpec),
    /// Any other. Its selectors are followed as far as they compare the driver and common attributes with constants.
    Selectors(Vec<DeviceSelector>),
}

/// The answer for one requirement.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fit {
    /// `None` where it depends on selectors that were not followed.
    pub possible: Option<bool>,
    /// Why, as one word.
    pub reason: &'static str,
    /// Why, for people. A "no" is about the node that comes closest.
    pub message: String,
}

/// A cluster's nodes, with those that are alike taken once.
pub struct Fleet<'a> {
    /// The first name of each sort of node.
    sorts: BTreeMap<Vec<&'a Devices>, &'a str>,
}

impl<'a> Fleet<'a> {
    /// Slices that belong to no one node, or to an old generation of their pool, do not count.
    pub fn new(slices: impl IntoIterator<Item = &'a SliceFacts>) -> Self {
        let mut pools: BTreeMap<_, Vec<&SliceFacts>> = BTreeMap::new();
        for slice in slices {
            if let Some(node) = slice.node.as_deref() {
                pools
                    .entry((node, &slice.devices.driver, &slice.pool))
                    .or_default()
                    .push(slice);
            }
        }
        let mut nodes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((node, ..), slices) in pools {
            let newest = slices.iter().map(|slice| slice.generation).max();
            let current = slices
                .into_iter()
                .filter(|slice| Some(slice.generation) == newest);
            nodes
                .entry(node)
                .or_default()
                .extend(current.map(|slice| &slice.devices));
        }
        let mut sorts = BTreeMap::new();
        for (name, devices) in nodes {
            sorts.entry(devices).or_insert(name);
        }
        Self { sorts }
    }

    /// Whether a node has the devices for `spec`. Taints, other claims and the rest of a pod play no part.
    ///
    /// `class` finds a DeviceClass by its name.
    pub fn fit(
        &self,
        spec: &GpuRequirementsSpec,
        class: impl Fn(&str) -> Option<Class>,
    ) -> Result<Fit, SpecError> {
        let needs = Needs::of(spec)?;
        let answer = |possible, reason, message| {
            Ok(Fit {
                possible,
                reason,
                message,
            })
        };
        let mut classes = Vec::new();
        for name in [Some(needs.class), needs.nics.map(|(name, _)| name)]
            .into_iter()
            .flatten()
        {
            match class(name) {
                Some(found) => classes.push(found),
                None => {
                    return answer(
                        Some(false),
                        "ClassNotFound",
                        format!("there is no DeviceClass {name}"),
                    );
                }
            }
        }
        // Devices that may be in a class are counted for a "no", and not for a "yes".
        let try_node = |devices: &[&Devices], in_doubt: bool| {
            let members = |class: Option<&Class>| {
                let is_member = |driver, device| {
                    class.is_some_and(|it| it.has(driver, device).unwrap_or(in_doubt))
                };
                all(devices)
                    .filter(|(driver, device)| is_member(driver, device))
                    .collect()
            };
            let is_zone = |(driver, device): &(&str, &Device)| {
                *driver == DRIVER && device.text("kind") == Some("numa")
            };
            let zones = all(devices).filter(is_zone).collect();
            Node {
                gpus: members(classes.first()),
                nics: members(classes.get(1)),
                zones,
            }
            .serve(&needs)
        };
        let (mut may_fit, mut obstacles) = (false, Vec::new());
        for (devices, name) in &self.sorts {
            match try_node(devices, true) {
                Err(obstacle) => obstacles.push((obstacle, Reverse(*name))),
                Ok(()) if try_node(devices, false).is_ok() => {
                    return answer(
                        Some(true),
                        "Fits",
                        "at least one node has the devices for it".to_owned(),
                    );
                }
                Ok(()) => may_fit = true,
            }
        }
        if may_fit {
            let message = "a node has the devices for it if they are in its classes, whose selectors only the scheduler can evaluate";
            return answer(None, "SelectorsNotEvaluated", message.to_owned());
        }
        let (obstacle, Reverse(node)) = obstacles.into_iter().max().unwrap_or_default();
        let (reason, message) = obstacle.explain(&needs, node);
        answer(Some(false), reason, message)
    }
}

fn all<'a>(slices: &[&'a Devices]) -> impl Iterator<Item = (&'a str, &'a Device)> {
    (slices.iter()).flat_map(|slice| {
        slice
            .all
            .iter()
            .map(|device| (slice.driver.as_str(), device))
    })
}

impl Class {
    fn has(&self, driver: &str, device: &Device) -> Option<bool> {
        match self {
            Self::Parameters(spec) => {
                let is = |name, wanted: &Option<String>| {
                    wanted
                        .as_deref()
                        .is_none_or(|it| device.text(name) == Some(shortened(it)))
                };
                let least = spec
                    .min_memory
                    .as_ref()
                    .and_then(|it| Quantity::try_from(it).ok());
                Some(
                    driver == DRIVER
                        && device.text("kind") == Some("gpu")
                        && is("vendor", &spec.vendor)
                        && is("productName", &spec.product)
                        && least.is_none_or(|least| {
                            Quantity::from_bytes(device.capacity("memory")) >= least
                        })
                        && !(spec.allow_sharing == Some(false) && device.is_shareable),
                )
            }
            Self::Selectors(selectors) => {
                let attribute = |name: &str| device.text(name);
                let mut verdict = Some(true);
                for selector in selectors {
                    let probe = Probe::Published {
                        driver,
                        attribute: &attribute,
                    };
                    match selector
                        .cel
                        .as_ref()
                        .and_then(|cel| selects(&cel.expression, probe))
                    {
                        Some(true) => {}
                        Some(false) => return Some(false),
                        None => verdict = None,
                    }
                }
                verdict
            }
        }
    }
}
