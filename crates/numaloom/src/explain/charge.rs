//! Whether the webhook has missed a pod, which its node then refuses.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{
    DeviceClass, DeviceClassSpec, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate,
};
use numaloom_accounting::emulated::{self, Shortfall};
use numaloom_api::{AccountingSettings, ClaimSource};

use crate::input::workloads::{phase, pod_namespace};
use crate::model::{Model, Namespaced};

/// `None` too where it cannot be told. A pod without a phase has not met the webhook yet.
pub(super) fn shortfall(model: &Model, pod: &Pod) -> Option<Shortfall> {
    if model.facts.is_native || phase(pod).is_none() {
        return None;
    }
    let source = Around { model, pod };
    let estimate = numaloom_api::estimate(pod, &source, &AccountingSettings::default()).ok()?;
    emulated::shortfall(pod, &estimate.statuses).ok()?
}

/// The objects that a pod can name.
struct Around<'m, 'a> {
    model: &'m Model<'a>,
    pod: &'m Pod,
}

impl Around<'_, '_> {
    fn find<K: Namespaced>(&self, name: &str, namespace: Option<&str>) -> Option<K> {
        let object = self.model.objects().rfind(|it| {
            it.is::<K>()
                && it.name() == name
                && namespace.is_none_or(|wanted| self.model.namespace_of(it) == wanted)
        });
        self.model.parse(object?).ok()
    }
}

impl ClaimSource for Around<'_, '_> {
    fn claim(&self, name: &str) -> Option<ResourceClaim> {
        self.find(name, Some(pod_namespace(self.pod)))
    }

    fn template(&self, name: &str) -> Option<ResourceClaimSpec> {
        let template: ResourceClaimTemplate = self.find(name, Some(pod_namespace(self.pod)))?;
        template.spec?.spec
    }

    fn class(&self, name: &str) -> Option<DeviceClassSpec> {
        self.find::<DeviceClass>(name, None)?.spec
    }
}
