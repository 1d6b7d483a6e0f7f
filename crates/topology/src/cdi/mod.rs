//! GPUs that Container Device Interface specs describe.

mod identify;
mod spec;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::discovery::{Folder, gpu_at};
use crate::{DiscoveryError, Gpu, Machine, PciAddress};
use identify::{Evidence, identify};
use spec::Device;

/// A CDI spec, or a folder of them, that could not be used in full.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CdiError {
    /// It cannot be read.
    #[error("cannot read {path:?}")]
    Io {
        /// The spec or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// It is not a CDI spec.
    #[error("CDI spec {path:?} is invalid: {problem}")]
    Invalid {
        /// The spec.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// One of its devices does not fit the machine. Its other devices are used.
    #[error("CDI spec {path:?}, device {device:?}: {problem}")]
    Device {
        /// The spec.
        path: PathBuf,
        /// The first device with a problem.
        device: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The PCI function that it names cannot be read.
    #[error("CDI spec {path:?} names a PCI function that cannot be read")]
    Discovery {
        /// The spec.
        path: PathBuf,
        /// Why not.
        source: DiscoveryError,
    },
}

/// At most one error for each file.
#[derive(Default)]
struct Errors(BTreeMap<PathBuf, CdiError>);

impl Errors {
    fn add(&mut self, path: &Path, error: CdiError) {
        self.0.entry(path.to_owned()).or_insert(error);
    }
}

/// A device, and the position of the folder that its spec is in.
struct Found {
    device: Device,
    folder: usize,
}

impl Machine {
    /// Gives each GPU the CDI device that stands for it, from the specs of kind `<vendor>/gpu` in
    /// `cdi_dirs`. Later folders win, and one that does not exist is empty.
    ///
    /// A PCI function under `root` that a spec describes becomes a GPU, whatever its class. A
    /// simulated machine gains no GPUs. Returns one error for each spec that has a problem; all
    /// other specs are used.
    pub fn add_cdi_gpus(&mut self, root: &Path, cdi_dirs: &[PathBuf]) -> Vec<CdiError> {
        let mut errors = Errors::default();
        let mut ties = Vec::new();
        for gpu in &mut self.gpus {
            gpu.cdi_device = None;
            gpu.cdi_aliases.clear();
            (gpu.mig_instances.iter_mut()).for_each(|instance| instance.cdi_device = None);
        }
        for Found { device, folder } in resolve(cdi_dirs, &mut errors) {
            if self.tie_mig_instance(&device) {
                continue;
            }
            match self.tie(root, &device) {
                Ok(Some((address, evidence))) => ties.push((address, (folder, evidence), device)),
                Ok(None) => {}
                Err(error) => errors.add(&device.spec, error),
            }
        }
        // The best comes last. Among equals that is the vendor's plainest kind: `nvidia.com/gpu`
        // outlives `k8s.device-plugin.nvidia.com/gpu`.
        ties.sort_by_key(|(_, rank, device)| (*rank, Reverse(device.kind.len())));
        for (address, _, device) in ties {
            if let Some(gpu) = self.gpus.iter_mut().find(|gpu| gpu.pci_address == address) {
                describe(gpu, device);
            }
        }
        self.gpus.sort_by_key(|gpu| gpu.pci_address);
        errors.0.into_values().collect()
    }

    /// An instance is known by the file of its compute instance, which no other has.
    fn tie_mig_instance(&mut self, device: &Device) -> bool {
        let has = |file: &String| device.nodes.iter().any(|node| node.ends_with(file));
        let capabilities = (device.nodes.iter()).filter(|node| node.contains("/nvidia-caps/"));
        if device.name == "all" || capabilities.count() != 2 {
            return false;
        }
        for gpu in &mut self.gpus {
            let mut instances = gpu.mig_instances.iter_mut();
            if let Some(instance) = instances.find(|it| it.device_nodes.last().is_some_and(has)) {
                let is_better = instance.cdi_device.is_none() || device.name.starts_with("MIG-");
                let alias = if is_better {
                    instance.cdi_device.replace(device.full_name())
                } else {
                    Some(device.full_name())
                };
                gpu.cdi_aliases
                    .extend(alias.map(|alias| (Some(instance.id), alias)));
                return true;
            }
        }
        false
    }

    /// Finds the GPU that `device` stands for, and adds it if it is new.
    fn tie(
        &mut self,
        root: &Path,
        device: &Device,
    ) -> Result<Option<(PciAddress, Evidence)>, CdiError> {
        let root = Some(root).filter(|_| self.simulated.is_none());
        let Some((address, evidence)) = identify(device, &self.gpus, root)? else {
            return Ok(None);
        };
        if self.gpus.iter().all(|gpu| gpu.pci_address != address) {
            let Some(root) = root else {
                return Ok(None);
            };
            let gpu = Folder::open(root)
                .and_then(|root| gpu_at(&root, self, address))
                .map_err(|source| CdiError::Discovery {
                    path: device.spec.clone(),
                    source,
                })?;
            let missing = || device.error(format!("this machine has no PCI function {address}"));
            self.gpus.push(gpu.ok_or_else(missing)?);
        }
        Ok(Some((address, evidence)))
    }
}

fn describe(gpu: &mut Gpu, device: Device) {
    let weaker = gpu.cdi_device.replace(device.full_name());
    gpu.cdi_aliases.extend(weaker.map(|name| (None, name)));
    if gpu.uuid.is_none() {
        gpu.uuid = device.uuid().map(str::to_owned);
    }
    gpu.product_name = device.product_name.or(gpu.product_name.take());
    gpu.memory = device.memory.or(gpu.memory);
}

/// The devices as a runtime would resolve their names: a later folder replaces an earlier one's
/// device, and a name that one folder defines twice resolves to nothing.
fn resolve(cdi_dirs: &[PathBuf], errors: &mut Errors) -> Vec<Found> {
    let mut by_name: BTreeMap<String, Vec<Found>> = BTreeMap::new();
    for (folder, path) in cdi_dirs.iter().enumerate() {
        for device in spec::read_folder(path, errors) {
            let rivals = by_name.entry(device.full_name()).or_default();
            rivals.retain(|rival| rival.folder == folder);
            rivals.push(Found { device, folder });
        }
    }
    let mut resolved = Vec::new();
    for mut rivals in by_name.into_values() {
        if let [first, .., last] = rivals.as_slice() {
            let problem = format!(
                "{:?} defines it too, so a runtime uses neither",
                first.device.spec
            );
            errors.add(&last.device.spec, last.device.error(problem));
        } else {
            resolved.append(&mut rivals);
        }
    }
    resolved
}
