//! numaloom's node daemon: a DRA driver and an NRI plugin around one machine and one ledger.
//!
//! ```text
//! sysfs, kubelet, Node ──► inventory ──► publisher ──► ResourceSlices
//!                              │
//! kubelet ── prepare ──────► claims ──► store (state, CDI specs)
//!                              │ ledger
//! runtime ── NRI ──────────► enforce ──► cgroups
//! ```
//!
//! The parts are tasks on one thread, and meet only in `node::Node`. Whatever can block (a disk, sysfs, the API
//! server) is awaited off that thread, so nothing holds up an answer to the runtime.

mod accounting;
mod claims;
mod config;
mod enforce;
mod environment;
mod error;
mod export;
#[cfg(test)]
mod fixture;
mod gpu_slices;
mod inventory;
mod node;
mod options;
mod publisher;
mod status;
mod store;

use std::sync::Arc;

use numaloom_api::DRIVER;
use numaloom_daemon::{cluster, http};
use numaloom_kubelet::{DraPlugin, PluginError};

use claims::Claims;
use config::Config;
pub use error::Error;
use error::Failure;
use inventory::Surveyor;
use node::Node;
pub use options::Options;
use store::Store;

/// Runs the agent until `shutdown` completes and the claims in progress are finished.
///
/// Stopping unpins nothing. It fails only on what waiting cannot mend; an API server, kubelet or runtime that is
/// away is waited for, and named by `/readyz`.
///
/// To load NVML it starts the running program again, which must serve [`numaloom_nvml::PROBE_COMMAND`].
pub async fn run(options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let options = options.checked()?;
    let config = options
        .config
        .as_deref()
        .map(Config::load)
        .transpose()
        .map_err(Failure::Config)?;
    let mut surveyor = Surveyor::start(&options, config.unwrap_or_default())?;
    let client = cluster::connect(options.kubeconfig.as_deref(), options.namespace.as_deref())
        .await
        .map_err(Failure::Start)?;
    let listener = http::listen(options.listen.as_deref())
        .await
        .map_err(Failure::Start)?;

    let inventory = surveyor.inventory();
    let (store, restored) = Store::open(&options, &inventory.machine).map_err(Failure::Store)?;
    tracing::info!(
        node = options.node_name,
        namespace = client.default_namespace(),
        version = env!("CARGO_PKG_VERSION"),
        enforcing = options.enforce,
        simulated = options.machine,
        claims = restored.ledger.holds().count(),
        "starting"
    );
    let node = Arc::new(Node::new(options, inventory, restored.ledger));
    node.notices.set("store", restored.notices);

    let options = &node.options;
    let claims = Arc::new(Claims::new(node.clone(), client.clone(), store));
    let plugin = bind_plugin(options).map_err(Failure::Plugin)?;
    let registration = plugin.registration_status();
    let device_health = plugin.device_health();
    let background = async {
        tokio::join!(
            surveyor.run(&node, &client, registration.clone()),
            publisher::run(&node, &client, registration.clone()),
            claims::follow_pods(&claims),
            claims::keep_specs_current(&claims),
            status::report_health(&node, device_health),
            export::run(&node, &client),
            gpu_slices::run(&node, &client),
            enforce::run(&node),
            status::run(&node, &client, listener, registration.clone()),
        )
    };
    tokio::select! {
        served = plugin.serve(claims.clone(), shutdown) => Ok(served.map_err(Failure::Plugin)?),
        _ = background => unreachable!("the background tasks never end"),
    }
}

fn bind_plugin(options: &Options) -> Result<DraPlugin, PluginError> {
    let bind = |instance| DraPlugin::bind(&options.kubelet_dir, DRIVER, instance);
    let uid = options.pod_uid.as_deref();
    // A whole UID leaves only 31 of a socket path's bytes for the kubelet's folder.
    let digest = uid.map(|uid| format!("{:08x}", crc32fast::hash(uid.as_bytes())));
    match bind(uid) {
        Err(PluginError::BadPath(_)) => bind(digest.as_deref()),
        bound => bound,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn sockets_fit_under_a_long_kubelet_folder() {
        let root = tempfile::tempdir_in("/tmp").unwrap();
        let mut options = Options::new("node");
        options.kubelet_dir = root.path().join("snap/microk8s/common/var/lib/kubelet");
        options.pod_uid = Some("0b5c1d52-7a40-4c0e-9f43-5d1f6e2a8c77".into());
        let _plugin = bind_plugin(&options).unwrap();
        let registry = std::fs::read_dir(options.kubelet_dir.join("plugins_registry"));
        assert_eq!(registry.unwrap().count(), 1);
    }
}
