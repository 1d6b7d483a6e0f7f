//! A `GPURequirements` as a ResourceClaimTemplate.
//!
//! The scheduler takes requests in order, each with the first device that fits, and backtracks. To refuse a claim it
//! must try every way to serve the requests before the one that fails, so the shape keeps those ways few:
//!
//! - The i-th of k GPUs must have i GPUs before it and k-1-i after. Any k GPUs can be put in such an order, and all of
//!   a node's in only one.
//! - A request that has one answer follows its GPU at once, where it ends a dead end early. One with many answers
//!   comes after all the GPUs, where a lack of GPUs is not multiplied by them.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{
    CapacityRequirements, DeviceClaim, DeviceConstraint, DeviceRequest, DeviceSelector,
    DeviceSubRequest, ExactDeviceRequest, ResourceClaimSpec, ResourceClaimTemplate,
    ResourceClaimTemplateSpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use numaloom_accounting::Quantity;
use numaloom_crds::{Alignment, GpuRequirements, NicAlignment};

use super::needs::{Needs, SpecError};
use super::{LINK_GROUP, NIC_NUMA_NODE, NUMA_NODE, PCIE_ROOT, SOCKET, cel};
use crate::capacity::Capacity;

const HOST_CLASS: &str = "numa.numaloom.dev";
const KIND: &str = "numaloom.dev/kind";
const PCI_ADDRESS: &str = "resource.kubernetes.io/pciBusID";

/// The template that `requirements` stands for, with its name and namespace and no owner.
///
/// It depends on nothing else: not on the cluster's machines, nor on what its classes select.
pub fn claim_template(requirements: &GpuRequirements) -> Result<ResourceClaimTemplate, SpecError> {
    let needs = Needs::of(&requirements.spec)?;
    let devices = DeviceClaim {
        requests: Some(requests(&needs)),
        constraints: Some(constraints(&needs)).filter(|all| !all.is_empty()),
        config: None,
    };
    Ok(ResourceClaimTemplate {
        metadata: ObjectMeta {
            name: requirements.metadata.name.clone(),
            namespace: requirements.metadata.namespace.clone(),
            ..ObjectMeta::default()
        },
        spec: Some(ResourceClaimTemplateSpec {
            metadata: None,
            spec: Some(ResourceClaimSpec {
                devices: Some(devices),
            }),
        }),
    })
}

fn requests(needs: &Needs) -> Vec<DeviceRequest> {
    let gpus = (0..needs.count).map(|index| gpu(needs, index));
    let hosts = (0..needs.hosts()).map(|index| host(needs, index));
    let nics = needs.nics.iter().flat_map(|(class, _)| {
        (0..needs.count).map(|index| {
            exactly(
                format!("nic-{index}"),
                devices_of(class, Vec::new(), &BTreeMap::new()),
            )
        })
    });
    match needs.alignment {
        Alignment::Numa => gpus
            .zip(hosts)
            .flat_map(<[_; 2]>::from)
            .chain(nics)
            .collect(),
        Alignment::SingleNuma => hosts.chain(gpus).chain(nics).collect(),
        _ => gpus.chain(nics).chain(hosts).collect(),
    }
}

fn gpu(needs: &Needs, index: u32) -> DeviceRequest {
    let mut selectors = Vec::new();
    selectors.extend((needs.count > 1).then(|| cel::between(index, needs.count - 1 - index)));
    // In a selector even where it is requested too, since 1.34 tests the wrong device's capacity.
    selectors.extend(needs.memory.map(cel::memory_at_least));
    selectors.extend(needs.shared.then(cel::shareable));
    let share = needs.memory.filter(|_| needs.shared);
    let share = share.map(|memory| (Capacity::Memory.name(), memory));
    let (name, request) = (
        format!("gpu-{index}"),
        devices_of(needs.class, selectors, &share.into_iter().collect()),
    );
    if needs.alignment != Alignment::Preferred {
        return exactly(name, request);
    }
    let choices = [
        ("aligned", Some(cel::knows_numa_node(true))),
        ("located", Some(cel::knows_numa_node(true))),
        ("unlocated", Some(cel::knows_numa_node(false))),
    ];
    first_available(
        name,
        &request,
        choices.into_iter().skip(usize::from(index > 0)),
    )
}

fn host(needs: &Needs, index: u32) -> DeviceRequest {
    let (name, request) = (
        format!("host-{index}"),
        devices_of(HOST_CLASS, Vec::new(), &needs.host),
    );
    match needs.alignment {
        Alignment::Preferred => first_available(name, &request, [("near", None), ("any", None)]),
        _ => exactly(name, request),
    }
}

fn constraints(needs: &Needs) -> Vec<DeviceConstraint> {
    let groups = || 0..needs.count;
    let gpus = || groups().map(|index| format!("gpu-{index}"));
    let with_host = |attribute| {
        groups().map(move |i| same(attribute, [format!("gpu-{i}"), format!("host-{i}")]))
    };
    let mut all = Vec::new();
    if needs.shared && needs.count > 1 {
        // Or two requests would take shares of one GPU.
        all.push(DeviceConstraint {
            requests: Some(gpus().collect()),
            distinct_attribute: Some(PCI_ADDRESS.to_owned()),
            match_attribute: None,
        });
    }
    all.extend(needs.linked.then(|| same(LINK_GROUP, gpus())));
    match needs.alignment {
        Alignment::Numa => all.extend(with_host(NUMA_NODE)),
        Alignment::Socket => all.extend(with_host(SOCKET)),
        Alignment::SingleNuma => {
            let host = (needs.hosts() > 0).then(|| "host-0".to_owned());
            all.push(same(NUMA_NODE, host.into_iter().chain(gpus())));
        }
        Alignment::Preferred => all.extend(preferences(needs.count)),
        _ => {}
    }
    if let Some((_, alignment)) = needs.nics {
        all.extend(groups().map(|index| {
            let (attribute, peer) = match alignment {
                NicAlignment::Numa if needs.nics_follow_host() => (
                    NIC_NUMA_NODE,
                    format!("host-{}", index.min(needs.hosts() - 1)),
                ),
                NicAlignment::Numa => (NIC_NUMA_NODE, format!("gpu-{index}")),
                _ => (PCIE_ROOT, format!("gpu-{index}")),
            };
            same(attribute, [peer, format!("nic-{index}")])
        }));
    }
    all
}

/// Two passes, so that the first free GPUs do not settle for far CPUs while others have near ones.
///
/// While `gpu-0` is `aligned`, no host can be `any`: it would have to be of the same kind as a GPU. Only when no set of
/// GPUs works that way does `gpu-0` move on, and each host is then `near` where it can be.
fn preferences(count: u32) -> impl Iterator<Item = DeviceConstraint> {
    let aligned = || "gpu-0/aligned".to_owned();
    let far_hosts = (0..count).map(|index| format!("host-{index}/any"));
    let near = (0..count).map(move |index| {
        let pair = [format!("gpu-{index}/located"), format!("host-{index}/near")];
        same(
            NUMA_NODE,
            (index == 0).then(aligned).into_iter().chain(pair),
        )
    });
    near.chain([same(KIND, [aligned()].into_iter().chain(far_hosts))])
}

fn same(attribute: &str, requests: impl IntoIterator<Item = String>) -> DeviceConstraint {
    DeviceConstraint {
        requests: Some(requests.into_iter().collect()),
        match_attribute: Some(attribute.to_owned()),
        distinct_attribute: None,
    }
}

fn devices_of(
    class: &str,
    selectors: Vec<DeviceSelector>,
    amounts: &BTreeMap<String, Quantity>,
) -> ExactDeviceRequest {
    let requests = amounts
        .iter()
        .map(|(name, amount)| (name.clone(), (*amount).into()));
    ExactDeviceRequest {
        device_class_name: class.to_owned(),
        selectors: Some(selectors).filter(|all| !all.is_empty()),
        capacity: (!amounts.is_empty()).then(|| CapacityRequirements {
            requests: Some(requests.collect()),
        }),
        ..ExactDeviceRequest::default()
    }
}

fn exactly(name: String, request: ExactDeviceRequest) -> DeviceRequest {
    DeviceRequest {
        name,
        exactly: Some(request),
        first_available: None,
    }
}

/// `request` once for each choice, with that choice's selector besides its own.
fn first_available(
    name: String,
    request: &ExactDeviceRequest,
    choices: impl IntoIterator<Item = (&'static str, Option<DeviceSelector>)>,
) -> DeviceRequest {
    let choice = |(name, selector): (&str, Option<DeviceSelector>)| {
        let selectors = selector
            .into_iter()
            .chain(request.selectors.iter().flatten().cloned());
        DeviceSubRequest {
            name: name.to_owned(),
            device_class_name: request.device_class_name.clone(),
            selectors: Some(selectors.collect::<Vec<_>>()).filter(|all| !all.is_empty()),
            capacity: request.capacity.clone(),
            ..DeviceSubRequest::default()
        }
    };
    DeviceRequest {
        name,
        exactly: None,
        first_available: Some(choices.into_iter().map(choice).collect()),
    }
}
