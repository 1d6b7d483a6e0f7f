//! What an API server does to devices' taints.

use k8s_openapi::api::resource::v1::ResourceSlice;
use kube::Api;
use kube::api::PostParams;
use numaloom_daemon::cluster::{ApiError, ask};

/// Whether the server would silently drop the taints in `wanted`, as it does without `DRADeviceTaints`.
///
/// A dry run tells, so a broken GPU is never published as a sound one.
pub(super) async fn drops_taints(
    api: &Api<ResourceSlice>,
    wanted: &[ResourceSlice],
) -> Result<bool, ApiError> {
    let Some(mut trial) = wanted.iter().find(|slice| has_taints(slice)).cloned() else {
        return Ok(false);
    };
    trial.metadata.generate_name = trial.metadata.name.take();
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    Ok(!has_taints(&ask(api.create(&dry_run, &trial)).await?))
}

fn has_taints(slice: &ResourceSlice) -> bool {
    (slice.spec.devices.iter().flatten()).any(|device| device.taints.is_some())
}

/// The server stamps each taint, which is no difference to mend.
pub(super) fn forget_taint_times(slice: &mut ResourceSlice) {
    let devices = slice.spec.devices.iter_mut().flatten();
    for taint in devices.flat_map(|device| &mut device.taints).flatten() {
        taint.time_added = None;
    }
}
