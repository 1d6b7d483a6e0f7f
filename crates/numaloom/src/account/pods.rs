//! One pod for each template of the input.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use numaloom_manifests::{Manifests, Object};

use crate::input::workloads::Workload;

pub(super) struct Subject<'a> {
    /// The Pod or the workload.
    pub(super) object: &'a Object,
    /// Which of the workload's templates it is. Empty where there is only one.
    pub(super) role: String,
    pub(super) pod: Pod,
}

/// `namespace` is for those that name none.
pub(super) fn find<'a>(
    manifests: &'a Manifests,
    namespace: Option<&str>,
) -> Result<Vec<Subject<'a>>> {
    let mut subjects = Vec::new();
    for object in manifests.objects() {
        let roles = Workload::read(object, namespace)?.map(|it| it.roles);
        subjects.extend(roles.into_iter().flatten().map(|role| Subject {
            object,
            role: role.name,
            pod: role.pod,
        }));
    }
    Ok(subjects)
}
