//! Publishes a node's NUMA topology for Volcano and other topology-aware schedulers.
//!
//! ```text
//! sysfs, kubelet config ──┐             ┌─ cpu ─────┐               ┌─► Numatopology
//! cpu_manager_state ──────┼─► Facts ──► ├─ memory   ├─► Topology ───┤
//! pod-resources, ledger ──┘             ├─ devices  │               └─► NodeResourceTopology
//!                                       └─ yours ───┘
//! ```
//!
//! An [`Exporter`] reads its [`Sources`] into [`Facts`], and has each [`ResourceKind`] say what is free. A [`Publisher`]
//! writes the resulting [`Topology`] where it differs from the API server's. [`run`] does both whenever something
//! changes, and [`serve`] adds a log and health pages.
//!
//! # A kind of your own
//!
//! ```
//! use numaloom_export::{
//!     Amounts, Exporter, Facts, Format, KindError, ResourceInfo, ResourceKind, Sources,
//! };
//! use numaloom_topology::{Machine, NumaId};
//!
//! /// Two accelerators beside each NUMA node.
//! #[derive(Default)]
//! struct Accelerators(Vec<NumaId>);
//!
//! impl ResourceKind for Accelerators {
//!     fn name(&self) -> &str {
//!         "example.com/accelerator"
//!     }
//!
//!     fn refresh(&mut self, facts: &Facts) -> Result<(), KindError> {
//!         self.0 = facts.machine.numa_nodes.iter().map(|node| node.id).collect();
//!         Ok(())
//!     }
//!
//!     fn resource_info(&self) -> ResourceInfo {
//!         let mut info = ResourceInfo::default();
//!         for node in &self.0 {
//!             info.set_zone(*node, self.name(), Amounts::new(2, 2, 2));
//!         }
//!         info
//!     }
//! }
//!
//! let mut exporter = Exporter::new("worker-1", Sources::default())?;
//! exporter.register(Accelerators::default());
//!
//! // On a node, `exporter.refresh().await` gathers the facts.
//! let mut facts = Facts::default();
//! facts.machine = Machine::built_in("dgx-h100")?;
//! assert!(exporter.refresh_from(&facts)?, "the first refresh is a change");
//! assert!(!exporter.refresh_from(&facts)?);
//!
//! let topology = exporter.topology().unwrap();
//! assert_eq!(topology.policies.cpu_manager.to_string(), "none");
//! assert_eq!(topology.numa_cpus()[&NumaId(1)].free.to_string(), "56-111,168-223");
//! let zones = &topology.object(Format::NodeResourceTopology)["zones"];
//! assert_eq!(zones[1]["resources"][1]["name"], "example.com/accelerator");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Publishing once
//!
//! ```no_run
//! use numaloom_export::{Exporter, Format, Publisher, Sources};
//!
//! # async fn publish(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let mut sources = Sources::default();
//! sources.kubelet_conf = Some("/var/lib/kubelet/config.yaml".into());
//! let mut exporter = Exporter::new("worker-1", sources)?;
//! let mut publisher = Publisher::new(client, Format::Numatopology);
//! if exporter.refresh().await? && let Some(topology) = exporter.topology() {
//!     publisher.create_or_update(topology).await?;
//! }
//! # Ok(())
//! # }
//! ```

mod changes;
mod error;
mod exporter;
mod facts;
mod kind;
mod kinds;
mod objects;
mod publisher;
mod run;
mod serve;
mod sources;
mod topology;

pub use error::{Error, Problem};
pub use exporter::Exporter;
pub use facts::Facts;
pub use kind::{Amounts, CpuDetail, KindError, PodAllocation, ResourceInfo, ResourceKind, Units};
pub use numaloom_kubelet::KubeletSettings;
pub use numaloom_topology::{CpuId, IdSet, NumaId, PackageId};
pub use objects::Format;
pub use publisher::{Outcome, PublishError, Publisher};
pub use run::{Options, Report, run};
pub use serve::serve;
pub use sources::{Sources, Supplied};
pub use topology::{NumaCpus, Policies, Reservations, Topology};
