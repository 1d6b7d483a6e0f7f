//! A requirement, checked. The API server checks most of this too, but files come without it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use numaloom_accounting::Quantity;
use numaloom_crds::{Alignment, GpuRequirementsSpec, NicAlignment};
use numaloom_topology::Bytes;

use crate::capacity::Capacity;

/// What one claim can hold, and how many requests it can have.
const MAX_DEVICES: u64 = 32;
/// Kubernetes caps larger amounts, and 32 GPUs' worth must fit.
const MAX_AMOUNT: Quantity = Quantity::from_bytes(1 << 57);

/// A field of a `GPURequirements` or `GPUClassParameters` that cannot be served as it is written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{field}: {problem}")]
pub struct SpecError {
    field: String,
    problem: String,
}

fn fault<T>(field: &str, problem: impl Into<String>) -> Result<T, SpecError> {
    Err(SpecError {
        field: field.to_owned(),
        problem: problem.into(),
    })
}

pub(super) struct Needs<'a> {
    pub(super) count: u32,
    pub(super) class: &'a str,
    pub(super) memory: Option<Quantity>,
    pub(super) shared: bool,
    /// Never for one GPU, which has nothing to be linked to.
    pub(super) linked: bool,
    /// What each request for a NUMA device takes, by capacity. Empty where there is none.
    pub(super) host: BTreeMap<String, Quantity>,
    /// `None` where there is nothing to align.
    pub(super) alignment: Alignment,
    pub(super) nics: Option<(&'a str, NicAlignment)>,
}

impl<'a> Needs<'a> {
    pub(super) fn of(spec: &'a GpuRequirementsSpec) -> Result<Self, SpecError> {
        if !(1..=MAX_DEVICES).contains(&spec.count.into()) {
            return fault(
                "count",
                format!("it is {}; ask for 1 to {MAX_DEVICES} GPUs", spec.count),
            );
        }
        let mut host = host(spec)?;
        let alignment = match spec.alignment.unwrap_or_default() {
            Alignment::SingleNuma if spec.count > 1 => {
                for amount in host.values_mut() {
                    *amount = amount.checked_mul(spec.count.into()).unwrap_or(MAX_AMOUNT);
                }
                Alignment::SingleNuma
            }
            _ if host.is_empty() => Alignment::None,
            alignment => alignment,
        };
        let nics = spec.nics.as_ref();
        let needs = Self {
            count: spec.count,
            class: spec.class(),
            memory: amount("memory", spec.memory.as_ref())?,
            shared: spec.shared == Some(true),
            linked: spec.linked == Some(true) && spec.count > 1,
            host,
            alignment,
            nics: nics.map(|nics| (nics.class_name.as_str(), nics.alignment.unwrap_or_default())),
        };
        needs.check()?;
        Ok(needs)
    }

    /// How many requests for a NUMA device there are.
    pub(super) fn hosts(&self) -> u32 {
        match self.alignment {
            _ if self.host.is_empty() => 0,
            Alignment::SingleNuma => 1,
            _ => self.count,
        }
    }

    /// Whether a NIC finds its NUMA node through the NUMA device. Other drivers' GPUs lack the name that NICs use.
    pub(super) fn nics_follow_host(&self) -> bool {
        self.hosts() > 0 && matches!(self.alignment, Alignment::Numa | Alignment::SingleNuma)
    }

    fn check(&self) -> Result<(), SpecError> {
        check_class("className", self.class)?;
        if let Some((class, _)) = self.nics {
            check_class("nics.className", class)?;
        }
        if self.shared && self.memory.is_none() {
            return fault(
                "memory",
                "it is required with shared, to say how much of each GPU to take",
            );
        }
        let devices = self.count * (1 + u32::from(self.nics.is_some())) + self.hosts();
        if u64::from(devices) > MAX_DEVICES {
            let problem = format!(
                "with what goes with them, {} GPUs take {devices} devices, and a claim holds at most {MAX_DEVICES}",
                self.count
            );
            return fault("count", problem);
        }
        Ok(())
    }
}

fn check_class(field: &str, name: &str) -> Result<(), SpecError> {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|it| is_plain(it) || it == '-')
    };
    if name.len() > 253 || !name.split('.').all(is_label) {
        return fault(field, format!("{name:?} is not the name of a DeviceClass"));
    }
    Ok(())
}

fn host(spec: &GpuRequirementsSpec) -> Result<BTreeMap<String, Quantity>, SpecError> {
    let mut amounts = BTreeMap::new();
    if let Some(cpus) = amount("cpusPerGPU", spec.cpus_per_gpu.as_ref())? {
        if cpus.to_units().map(Quantity::from_units) != Some(cpus) {
            return fault(
                "cpusPerGPU",
                format!("{cpus} is not a whole number, and these CPUs are exclusive"),
            );
        }
        amounts.insert(Capacity::Cpu.name(), cpus);
    }
    let memory = amount("hostMemoryPerGPU", spec.host_memory_per_gpu.as_ref())?;
    amounts.extend(memory.map(|memory| (Capacity::Memory.name(), memory)));

    for (size, bytes) in &spec.hugepages_per_gpu {
        let field = format!("hugepagesPerGPU[{size:?}]");
        let size = size.parse().ok().and_then(Quantity::to_units);
        let Some(size) = size.filter(|size| size.is_power_of_two() && *size >= 1024) else {
            return fault(&field, "the key is not a page size, such as 2Mi or 1Gi");
        };
        let name = Capacity::Hugepages(Bytes(size)).name();
        if amount(&field, Some(bytes))?.is_some_and(|bytes| amounts.insert(name, bytes).is_some()) {
            return fault(&field, "another key names the same page size");
        }
    }
    Ok(amounts)
}

/// `None` for 0 too: a request for 0 of a capacity that a device lacks would never match.
pub(super) fn amount(
    field: &str,
    written: Option<&ApiQuantity>,
) -> Result<Option<Quantity>, SpecError> {
    match written.map(Quantity::try_from).transpose() {
        Err(error) => fault(field, error.to_string()),
        Ok(Some(amount)) if amount < Quantity::ZERO => {
            fault(field, format!("{amount} is negative"))
        }
        Ok(Some(amount)) if amount > MAX_AMOUNT => fault(
            field,
            format!("{amount} is more than the {MAX_AMOUNT} that can be asked for"),
        ),
        Ok(amount) => Ok(amount.filter(|amount| *amount != Quantity::ZERO)),
    }
}
