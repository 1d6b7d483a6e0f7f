//! Objects that were meant to be of a kind that is read, but do not say so.

use k8s_openapi::Resource;
use numaloom_crds::{GROUP, GpuRequirements};
use numaloom_manifests::Object;

/// By API group.
const KINDS: [(&str, &str); 9] = [
    ("", "Pod Node"),
    ("apps", "Deployment ReplicaSet StatefulSet DaemonSet"),
    ("batch", "Job CronJob"),
    ("kubeflow.org", "PyTorchJob"),
    ("jobset.x-k8s.io", "JobSet"),
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"),
    ("batch.volcano.sh", "Job"),
    (
        "resource.k8s.io",
        "ResourceClaim ResourceClaimTemplate ResourceSlice DeviceClass DeviceTaintRule",
    ),
    (GROUP, "GPURequirements GPUClassParameters"),
];

/// The kind that differs from the object's only in case.
pub(super) fn meant_kind(object: &Object) -> Option<&'static str> {
    let (group, kind) = (object.group(), object.kind());
    let (_, kinds) = KINDS.iter().find(|it| it.0 == group)?;
    (kinds.split(' ')).find(|it| *it != kind && it.eq_ignore_ascii_case(kind))
}

pub(super) fn warning(object: &Object) -> Option<numaloom_manifests::Error> {
    if let Some(kind) = meant_kind(object) {
        return Some(object.error_at(
            "kind",
            format_args!("skipped, since the kind is spelt {kind}"),
        ));
    }
    let fate = match (object.group(), object.kind()) {
        (GROUP, _) => "read as",
        // A group without a version looks like a version of the core group.
        ("", "GPURequirements" | "GPUClassParameters") => "skipped, since it is not",
        _ => return None,
    };
    let known = GpuRequirements::API_VERSION;
    let written: String = object.parse_at("apiVersion").ok()??;
    let problem = format_args!("{written:?} is unknown; {fate} {known}");
    (written != known).then(|| object.error_at("apiVersion", problem))
}
