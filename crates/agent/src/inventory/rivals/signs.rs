//! How another manager of GPUs shows in a Node, a pod, a slice or a claim. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceSlice};
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use numaloom_topology::{Gpu, PciAddress};

/// How device plugins' resource names begin. `nvidia.com/` alone would take in its NICs.
const PLUGIN_RESOURCES: [(&str, &str); 10] = [
    ("nvidia.com/gpu", "nvidia"),
    ("nvidia.com/mig-", "nvidia"),
    ("volcano.sh/vgpu-", "nvidia"),
    ("volcano.sh/gpu-", "nvidia"),
    ("aliyun.com/gpu-", "nvidia"),
    ("amd.com/gpu", "amd"),
    ("amd.com/spx_", "amd"),
    ("amd.com/cpx_", "amd"),
    ("gpu.intel.com/i915", "intel"),
    ("gpu.intel.com/xe", "intel"),
];

const DRA_DRIVERS: [(&str, &str); 3] = [
    ("gpu.nvidia.com", "nvidia"),
    ("gpu.amd.com", "amd"),
    ("gpu.intel.com", "intel"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// Which of the vendor's GPUs is not known.
    Vendor(&'static str),
    Function(PciAddress),
}

/// A sign that someone else hands out some of this node's GPUs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::inventory) struct Rival {
    reach: Reach,
    /// It names no pod, so that pods which come and go make no new Events.
    pub(in crate::inventory) sign: String,
}

impl Rival {
    pub(in crate::inventory) fn covers(&self, gpu: &Gpu) -> bool {
        match self.reach {
            Reach::Vendor(vendor) => gpu.vendor_name() == vendor,
            Reach::Function(address) => gpu.pci_address == address,
        }
    }

    /// For a resource in the Node's capacity.
    pub(in crate::inventory) fn of_plugin(resource: &str) -> Option<Self> {
        Self::of_resource(resource, "a device plugin offers")
    }

    fn of_resource(resource: &str, sign: &str) -> Option<Self> {
        // Intel's plugin gives these to exporters, which only look.
        let resource = Some(resource).filter(|it| !it.ends_with("_monitoring"))?;
        let (_, vendor) =
            (PLUGIN_RESOURCES.iter()).find(|(start, _)| resource.starts_with(start))?;
        Some(Self {
            reach: Reach::Vendor(vendor),
            sign: format!("{sign} {resource}"),
        })
    }

    pub(super) fn of_slice(slice: &ResourceSlice) -> BTreeSet<Self> {
        let driver = &slice.spec.driver;
        let rival = |device: &k8s_openapi::api::resource::v1::Device| {
            let reach = vendor_of(driver).or_else(|| {
                let bus_id =
                    (device.attributes.as_ref()?).get("resource.kubernetes.io/pciBusID")?;
                Some(Reach::Function(bus_id.string.as_ref()?.parse().ok()?))
            })?;
            Some(Self {
                reach,
                sign: format!("the DRA driver {driver} offers them"),
            })
        };
        slice
            .spec
            .devices
            .iter()
            .flatten()
            .filter_map(rival)
            .collect()
    }

    pub(super) fn of_claim(claim: &ResourceClaim) -> BTreeSet<Self> {
        let devices =
            (claim.status.as_ref()).and_then(|it| it.allocation.as_ref()?.devices.as_ref());
        let results = devices.into_iter().flat_map(|it| &it.results).flatten();
        (results.filter(|result| result.admin_access != Some(true)))
            .filter_map(|result| {
                let sign = format!(
                    "pods still hold devices of the DRA driver {}",
                    result.driver
                );
                Some(Self {
                    reach: vendor_of(&result.driver)?,
                    sign,
                })
            })
            .collect()
    }
}

fn vendor_of(driver: &str) -> Option<Reach> {
    let (_, vendor) = DRA_DRIVERS.iter().find(|(name, _)| *name == driver)?;
    Some(Reach::Vendor(vendor))
}

/// What an unfinished pod has, or may have, from others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Holdings {
    pub(super) from_plugins: BTreeSet<Rival>,
    /// The namespace and name of each of its claims.
    pub(super) claims: BTreeSet<(String, String)>,
}

impl Holdings {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref());
        if numaloom_api::has_ended(pod) {
            return None;
        }
        // The scheduler may serve such a resource with a claim, and then the claim tells from whom.
        let stand_in = status.and_then(|it| it.extended_resource_claim_status.as_ref());
        let mappings = || stand_in.iter().flat_map(|it| &it.request_mappings);
        let containers = (spec.containers.iter()).chain(spec.init_containers.iter().flatten());
        let limits = containers.filter_map(|it| it.resources.as_ref()?.limits.as_ref());
        let from_plugins: BTreeSet<_> = (limits.flatten())
            .filter(|(name, amount)| {
                amount.0 != "0" && mappings().all(|it| it.resource_name != **name)
            })
            .filter_map(|(name, _)| Rival::of_resource(name, "pods still hold"))
            .collect();
        let claims: BTreeSet<_> = (numaloom_api::claims_of(pod).into_keys())
            .chain(stand_in.map(|it| it.resource_claim_name.clone()))
            .map(|name| (pod.namespace().unwrap_or_default(), name))
            .collect();
        (!from_plugins.is_empty() || !claims.is_empty()).then_some(Self {
            from_plugins,
            claims,
        })
    }
}

/// The little that is kept of each object of a watch, by UID.
#[derive(Debug)]
pub(super) struct Digests<T> {
    /// `None` until the first list has arrived.
    pub(super) present: Option<BTreeMap<String, T>>,
    listing: BTreeMap<String, T>,
}

impl<T> Default for Digests<T> {
    fn default() -> Self {
        Self {
            present: None,
            listing: BTreeMap::new(),
        }
    }
}

impl<T: Clone + PartialEq> Digests<T> {
    /// Returns whether anything changed.
    pub(super) fn apply<K: ResourceExt>(
        &mut self,
        event: &Event<K>,
        digest: impl Fn(&K) -> Option<T>,
    ) -> bool {
        let uid = |object: &K| object.uid().unwrap_or_default();
        let (object, new) = match event {
            Event::Init => {
                self.listing.clear();
                return false;
            }
            Event::InitApply(object) => {
                self.listing
                    .extend(digest(object).map(|it| (uid(object), it)));
                return false;
            }
            Event::InitDone => {
                self.present = Some(std::mem::take(&mut self.listing));
                return true;
            }
            Event::Apply(object) => (object, digest(object)),
            Event::Delete(object) => (object, None),
        };
        let present = self.present.get_or_insert_default();
        let old = match new.clone() {
            Some(new) => present.insert(uid(object), new),
            None => present.remove(&uid(object)),
        };
        old != new
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn signs(limits: Value, status: Value) -> Vec<String> {
        let spec = json!({"containers": [], "initContainers": [{"name": "a", "resources": {"limits": limits}}]});
        let pod = serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status}));
        let holdings = Holdings::of(&pod.unwrap()).into_iter();
        holdings
            .flat_map(|it| it.from_plugins)
            .map(|it| it.sign)
            .collect()
    }

    #[test]
    fn only_a_running_pods_gpus_from_a_plugin_count() {
        let gpu = json!({"nvidia.com/gpu.shared": "1"});
        assert_eq!(
            signs(gpu.clone(), json!({})),
            ["pods still hold nvidia.com/gpu.shared"]
        );
        assert_eq!(signs(gpu.clone(), json!({"phase": "Failed"})), [""; 0]);
        let others = json!({"nvidia.com/hostdev": "1", "amd.com/gpu": "0", "gpu.intel.com/i915_monitoring": "1"});
        assert_eq!(signs(others, json!({})), [""; 0]);
        let mapping = json!({"containerName": "a", "requestName": "r", "resourceName": "nvidia.com/gpu.shared"});
        let claimed = json!({"extendedResourceClaimStatus": {"resourceClaimName": "c", "requestMappings": [mapping]}});
        assert_eq!(signs(gpu, claimed), [""; 0]);
    }
}
