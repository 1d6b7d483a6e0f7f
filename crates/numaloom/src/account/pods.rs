//! The pods of the input: those that are written out, and those that workloads would make.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use numaloom_manifests::{Manifests, Object};
use serde::de::IgnoredAny;

use crate::output;

pub(super) struct Subject<'a> {
    /// The Pod or the workload.
    pub(super) object: &'a Object,
    pub(super) pod: Pod,
}

/// `namespace` is for those that name none.
pub(super) fn find<'a>(
    manifests: &'a Manifests,
    namespace: Option<&str>,
) -> Result<Vec<Subject<'a>>> {
    let mut subjects = Vec::new();
    for object in manifests.objects() {
        let path = template_path(object);
        let mut pod: Pod = if object.is::<Pod>() {
            object.parse()?
        } else if let Some(path) = path {
            let template: PodTemplateSpec = object.parse_at(path)?.unwrap_or_default();
            Pod {
                metadata: template.metadata.unwrap_or_default(),
                spec: template.spec,
                status: None,
            }
        } else {
            if object.has_pod_template() {
                let skipped = object.error("skipped, since pods of this kind are not read");
                output::warning(&skipped.into());
            }
            continue;
        };
        let containers = [path.unwrap_or_default(), &["spec", "containers"]].concat();
        if object.parse_at::<IgnoredAny>(&containers)?.is_none() {
            let problem = format!(
                "{} is missing; is the file cut short?",
                containers.join(".")
            );
            return Err(object.error(problem).into());
        }
        pod.metadata.name = Some(object.name().to_owned());
        pod.metadata.namespace = object.namespace().or(namespace).map(str::to_owned);
        subjects.push(Subject { object, pod });
    }
    Ok(subjects)
}

fn template_path(object: &Object) -> Option<&'static [&'static str]> {
    match (object.group(), object.kind()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
            Some(&["spec", "template"])
        }
        ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template"]),
        _ => None,
    }
}
