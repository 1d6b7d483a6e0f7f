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

mod claims;
mod cluster;
mod config;
mod enforce;
mod environment;
mod error;
#[cfg(test)]
mod fixture;
mod inventory;
mod node;
mod options;
mod publisher;
mod status;
mod store;

use std::sync::Arc;

use numaloom_api::DRIVER;
use numaloom_kubelet::DraPlugin;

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
pub async fn run(options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let options = options.checked()?;
    let config = options
        .config
        .as_deref()
        .map(Config::load)
        .transpose()
        .map_err(Failure::Config)?;
    let mut surveyor = Surveyor::start(&options, config.unwrap_or_default())?;
    let client = cluster::connect(&options).await?;
    let listener = status::bind(options.listen.as_deref()).await?;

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
    let plugin = DraPlugin::bind(&options.kubelet_dir, DRIVER, options.pod_uid.as_deref())
        .map_err(Failure::Plugin)?;
    let registration = plugin.registration_status();
    let background = async {
        tokio::join!(
            surveyor.run(&node, &client, registration.clone()),
            publisher::run(&node, &client),
            claims::follow_pods(&claims),
            enforce::run(&node),
            status::run(&node, &client, listener, registration.clone()),
        )
    };
    tokio::select! {
        served = plugin.serve(claims.clone(), shutdown) => Ok(served.map_err(Failure::Plugin)?),
        _ = background => unreachable!("the background tasks never end"),
    }
}
