//! The way around a fault of Kubernetes 1.34's scheduler (kubernetes/kubernetes#133705).
//!
//! For a request's k-th device, that scheduler first checks the capacity of the slice's k-th device, whichever
//! device it is looking at. Good claims stay pending, and a count beyond the slice's length crashes it. A claim has
//! at most 32 devices, so 32 devices that can never be short, at the head of each slice, make that check pass. The
//! right device is checked later in any case. No class selects them.

use k8s_openapi::api::resource::v1::{Device, DeviceCapacity};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::devices::Attributes;

pub(crate) const DEVICES_PER_SLICE: usize = 32;

/// Whether a control plane with this `gitVersion`, such as `v1.34.3-eks-1`, needs padded slices.
///
/// Padding does a later scheduler no harm, so a version that cannot be read gets it.
pub fn needs_padding(git_version: &str) -> bool {
    let mut numbers = git_version
        .trim_start_matches('v')
        .split('.')
        .map(str::parse::<u32>);
    !matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if (major, minor) >= (1, 35))
}

/// The devices that go before `real` in slice number `slice`.
pub(crate) fn padding(slice: usize, real: &[Device]) -> Vec<Device> {
    let endless = DeviceCapacity {
        value: Quantity("1Ei".to_owned()),
        request_policy: None,
    };
    let names = real
        .iter()
        .filter_map(|device| device.capacity.as_ref())
        .flat_map(|capacity| capacity.keys());
    let capacity: std::collections::BTreeMap<_, _> =
        names.map(|name| (name.clone(), endless.clone())).collect();
    let device = |index| Device {
        name: format!("padding-{}", slice * DEVICES_PER_SLICE + index),
        allow_multiple_allocations: Some(true),
        // A class's selector fails, and stops the whole search, on a device with no kind.
        attributes: Some(Attributes::of_kind("padding").0),
        capacity: Some(capacity.clone()).filter(|capacity| !capacity.is_empty()),
        ..Device::default()
    };
    (0..DEVICES_PER_SLICE).map(device).collect()
}

#[cfg(test)]
mod tests {
    use super::needs_padding;

    #[test]
    fn only_a_known_later_version_goes_without() {
        assert!(
            [
                "v1.34.3",
                "v1.34.1-eks-113cf36",
                "v0.0.0-master+$Format:%H$",
                ""
            ]
            .into_iter()
            .all(needs_padding)
        );
        assert!(
            !["v1.35.0", "v1.36.2+k3s1", "v2.0.0"]
                .into_iter()
                .any(needs_padding)
        );
    }
}
