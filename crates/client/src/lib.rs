//! A typed client for `gpu.numaloom.dev/v1alpha1`.
//!
//! It needs only kube and k8s-openapi. As with any library over those, the binary picks k8s-openapi's version feature.
//!
//! ```no_run
//! use futures::TryStreamExt;
//! use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
//! use kube::api::{PatchParams, WatchEvent, WatchParams};
//! use numaloom_client::crds::{GpuRequirements, GpuRequirementsSpec};
//! use numaloom_client::{GpuApi, GpuClient};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = GpuClient::from_config(kube::Config::infer().await?)?;
//! let requirements = client.gpu_requirements("ml");
//!
//! let mut spec = GpuRequirementsSpec::new(4);
//! spec.cpus_per_gpu = Some(Quantity("12".into()));
//! let trainer = GpuRequirements::new("trainer", spec);
//! requirements.apply(&trainer, &PatchParams::apply("my-operator")).await?;
//!
//! let only_it = WatchParams::default().fields("metadata.name=trainer");
//! let mut events = requirements.watch("0", &only_it).await?;
//! while let Some(WatchEvent::Added(it) | WatchEvent::Modified(it)) = events.try_next().await? {
//!     println!("{:?}", it.status);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Code that takes a `&dyn GpuApi` or a `&dyn Objects<K>` can be tested without a cluster: [`Objects`] shows how.

mod objects;
mod remote;

use kube::{Api, Client, Config};
pub use numaloom_crds as crds;
use numaloom_crds::{GpuClassParameters, GpuRequirements, NodeGpuSlices};

pub use async_trait::async_trait;
pub use objects::{Events, Objects};
use remote::Remote;

/// In place of a namespace, for a list or a watch across all of them.
pub const ALL_NAMESPACES: &str = "";

/// The way to each kind.
pub trait GpuApi: Send + Sync {
    /// The cluster's `GPUClassParameters`.
    fn gpu_class_parameters(&self) -> Box<dyn Objects<GpuClassParameters>>;
    /// The `GPURequirements` of one namespace, or of [`ALL_NAMESPACES`].
    fn gpu_requirements(&self, namespace: &str) -> Box<dyn Objects<GpuRequirements>>;
    /// The `NodeGPUSlices` of numaloom's own namespace, or of [`ALL_NAMESPACES`].
    fn node_gpu_slices(&self, namespace: &str) -> Box<dyn Objects<NodeGpuSlices>>;
}

/// The [`GpuApi`] of a real cluster. Clones share their connections.
#[derive(Clone)]
pub struct GpuClient(Client);

impl GpuClient {
    /// Over an existing client.
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    /// Over a new client. It must be called inside a Tokio runtime.
    pub fn from_config(config: Config) -> kube::Result<Self> {
        Client::try_from(config).map(Self)
    }

    /// The client that it sends through.
    pub fn client(&self) -> &Client {
        &self.0
    }

    /// Gives that client back.
    pub fn into_client(self) -> Client {
        self.0
    }
}

impl GpuApi for GpuClient {
    fn gpu_class_parameters(&self) -> Box<dyn Objects<GpuClassParameters>> {
        Box::new(Remote::of(Api::all(self.0.clone())))
    }

    fn gpu_requirements(&self, namespace: &str) -> Box<dyn Objects<GpuRequirements>> {
        Box::new(Remote::within(self.0.clone(), namespace))
    }

    fn node_gpu_slices(&self, namespace: &str) -> Box<dyn Objects<NodeGpuSlices>> {
        Box::new(Remote::within(self.0.clone(), namespace))
    }
}
