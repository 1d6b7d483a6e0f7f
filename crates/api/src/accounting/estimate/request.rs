//! The most that one request, or one choice of a `firstAvailable`, can take.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{DeviceSelector, DeviceSubRequest, ExactDeviceRequest};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use numaloom_accounting::{Cost, Quantity, Resources};
use numaloom_placement::MEMORY_STEP;

use super::selectors::{Probe, may_select};
use super::{Estimator, Fault, Missing, OVERFLOW};
use crate::DRIVER;
use crate::capacity::Capacity;

const NUMA_KINDS: [&str; 3] = ["numa", "isolated", "efficiency"];
const GPU_KINDS: [&str; 2] = ["gpu", "mig"];
/// The scheduler gives no claim more.
const MAX_DEVICES: u64 = 32;

/// The devices that a request may be given.
#[derive(Default)]
struct Reach {
    numa: bool,
    gpu: bool,
    foreign: bool,
}

pub(super) fn as_exact(choice: &DeviceSubRequest) -> ExactDeviceRequest {
    ExactDeviceRequest {
        allocation_mode: choice.allocation_mode.clone(),
        capacity: choice.capacity.clone(),
        count: choice.count,
        device_class_name: choice.device_class_name.clone(),
        selectors: choice.selectors.clone(),
        ..ExactDeviceRequest::default()
    }
}

impl Estimator<'_> {
    /// `place` names the request for people.
    pub(super) fn request(
        &mut self,
        request: &ExactDeviceRequest,
        place: &str,
    ) -> Result<Cost, Fault> {
        if request.admin_access == Some(true) {
            return Ok(Cost::default());
        }
        let reach = self.reach(request, place);
        let mut device = if reach.gpu {
            self.gpu()
        } else {
            Cost::default()
        };
        if reach.numa {
            let step = self.settings.largest_cpu_step.get().into();
            device.mapping = mapping(amounts(request), step)
                .map_err(|(key, problem)| (format!("capacity.requests{key}"), problem))?;
        }
        let count = if request.allocation_mode.as_deref() != Some("All") {
            // The API server reads 0 as not set.
            let count = u64::try_from(request.count.unwrap_or(1));
            count.unwrap_or(0).max(1)
        } else if reach.numa && !reach.foreign {
            let problem = "All takes an amount that depends on the node, which is not known when the pod is \
                           charged; ask for a count, and spread it with a distinctAttribute constraint";
            return Err(("allocationMode".to_owned(), problem.to_owned()));
        } else {
            if device != Cost::default() {
                self.found.warnings.push(format!(
                    "{place} asks for All, so it is charged for {MAX_DEVICES} devices; ask for a count"
                ));
            }
            MAX_DEVICES
        };
        if device != Cost::default() && request.count.is_some_and(i64::is_negative) {
            return Err((
                "count".to_owned(),
                "it is negative; ask for 1 or more".to_owned(),
            ));
        }
        (device.checked_mul(count)).ok_or_else(|| ("count".to_owned(), OVERFLOW.to_owned()))
    }

    /// A GPU's product is not known before it is allocated.
    pub(super) fn gpu(&self) -> Cost {
        let resources = |amounts: crate::HostAmounts| -> Resources {
            [("cpu", amounts.cpu), ("memory", amounts.memory)]
                .into_iter()
                .filter_map(|(name, amount)| Some((name.to_owned(), amount?)))
                .collect()
        };
        let entries = self.settings.gpu_overhead.iter();
        entries.fold(Cost::default(), |most, entry| {
            let mut cost = Cost::default();
            cost.per_pod = resources(entry.per_pod);
            cost.per_container = resources(entry.per_container);
            most.max(&cost)
        })
    }

    fn reach(&mut self, request: &ExactDeviceRequest, place: &str) -> Reach {
        let name = &request.device_class_name;
        let kind = name
            .strip_suffix(DRIVER)
            .and_then(|it| it.strip_suffix('.'));
        if let Some(kind) =
            kind.filter(|kind| GPU_KINDS.contains(kind) || NUMA_KINDS.contains(kind))
        {
            let gpu = GPU_KINDS.contains(&kind);
            return Reach {
                numa: !gpu,
                gpu,
                foreign: false,
            };
        }
        // A device must have every capacity that is asked for.
        let capacities = amounts(request).map(|(key, _)| Capacity::parse(key));
        let Some(capacities) = capacities.collect::<Option<Vec<_>>>() else {
            return Reach::default();
        };
        let Some(class) = self.source.class(name) else {
            self.miss(Missing::Class(name.clone()));
            return Reach::default();
        };

        let selectors = || class.selectors.iter().chain(&request.selectors).flatten();
        let allows = |probe| selectors().all(|selector| may_select(expression(selector), probe));
        let reach = Reach {
            numa: NUMA_KINDS.into_iter().any(|kind| allows(Probe::Ours(kind))),
            gpu: GPU_KINDS.into_iter().any(|kind| allows(Probe::Ours(kind)))
                && capacities.iter().all(|it| *it == Capacity::Memory),
            foreign: allows(Probe::Foreign),
        };
        if selectors().any(|selector| expression(selector).contains(DRIVER))
            || amounts(request).any(|(key, _)| key.starts_with(DRIVER))
        {
            return reach;
        }
        // Nothing says that it is meant for us, and another driver's pod must not pay. The node has the last word.
        if reach.numa && !capacities.is_empty() {
            self.found.warnings.push(format!(
                "{place} is not charged, since the DeviceClass {name} may be another driver's; \
                 if it is for {DRIVER}, select device.driver == \"{DRIVER}\", or the node will refuse the pod"
            ));
        }
        Reach::default()
    }
}

fn expression(selector: &DeviceSelector) -> &str {
    selector.cel.as_ref().map_or("", |cel| &cel.expression)
}

fn amounts(request: &ExactDeviceRequest) -> impl Iterator<Item = (&String, &ApiQuantity)> {
    (request.capacity.iter()).flat_map(|capacity| capacity.requests.iter().flat_map(BTreeMap::iter))
}

/// Amounts of a NUMA device's capacities as resources, rounded up as its request policy will.
pub(super) fn mapping<'a>(
    amounts: impl Iterator<Item = (&'a String, &'a ApiQuantity)>,
    cpu_step: u64,
) -> Result<Resources, Fault> {
    let mut resources = Resources::new();
    for (key, amount) in amounts {
        let Some(capacity) = Capacity::parse(key) else {
            continue;
        };
        let fault = |problem: String| (format!("[{key}]"), problem);
        let amount = Quantity::try_from(amount).map_err(|error| fault(error.to_string()))?;
        let units = (amount.to_units()).ok_or_else(|| {
            fault(format!(
                "{amount} is negative; write an amount of 0 or more"
            ))
        })?;
        // Kubernetes counts CPUs in thousandths.
        let most = i64::MAX.unsigned_abs() / if capacity == Capacity::Cpu { 1000 } else { 1 };
        let rounded =
            |step: u64| (units.checked_next_multiple_of(step.max(1))).filter(|it| *it <= most);
        let amount = match capacity {
            Capacity::Cpu => rounded(cpu_step).map(Quantity::from_units),
            Capacity::Memory => rounded(MEMORY_STEP.0).map(Quantity::from_bytes),
            Capacity::Hugepages(size) => rounded(size.0).map(Quantity::from_bytes),
        };
        let amount = amount.ok_or_else(|| fault(OVERFLOW.to_owned()))?;
        if amount != Quantity::ZERO {
            // The name may be there with our domain and without.
            let most = resources.entry(capacity.resource_name()).or_insert(amount);
            *most = amount.max(*most);
        }
    }
    Ok(resources)
}
