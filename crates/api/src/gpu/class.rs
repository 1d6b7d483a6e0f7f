//! A `GPUClassParameters` as a DeviceClass.

use k8s_openapi::api::resource::v1::{DeviceClass, DeviceClassSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use numaloom_crds::GpuClassParameters;

use super::cel;
use super::needs::{SpecError, amount};
use crate::devices::shortened;

/// The DeviceClass that `parameters` stands for, with its name and no owner.
pub fn device_class(parameters: &GpuClassParameters) -> Result<DeviceClass, SpecError> {
    let spec = &parameters.spec;
    // On its own and first: the scheduler stops at it for other devices, and the webhook can read it.
    let mut selectors = vec![cel::our_gpus()];
    for (name, text) in [("vendor", &spec.vendor), ("productName", &spec.product)] {
        selectors.extend(
            text.iter()
                .map(|text| cel::attribute_is(name, shortened(text))),
        );
    }
    selectors.extend(amount("minMemory", spec.min_memory.as_ref())?.map(cel::memory_at_least));
    selectors.extend((spec.allow_sharing == Some(false)).then(cel::not_shareable));
    Ok(DeviceClass {
        metadata: ObjectMeta {
            name: parameters.metadata.name.clone(),
            ..ObjectMeta::default()
        },
        spec: Some(DeviceClassSpec {
            selectors: Some(selectors),
            ..DeviceClassSpec::default()
        }),
    })
}
