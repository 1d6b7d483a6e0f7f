//! Where the facts come from, and reading them.

use std::path::{Path, PathBuf};

use numaloom_daemon::describe;
use numaloom_kubelet::{CpuCheckpoint, KubeletSettings, PodResources, find_kubelet_args};
use numaloom_placement::Ledger;
use numaloom_topology::{Machine, PciAddress};

use crate::{Error, Facts, Problem, Reservations};

const SYSTEM: &str = "sys/devices/system";
const KUBELET_DIR: &str = "var/lib/kubelet";

/// Where an exporter finds things.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sources {
    /// Where the host's file system is. Without `kubelet_conf` and `kubelet_conf_dir`, the kubelet's command line is
    /// looked for in its `proc/`, and gives the config file, the drop-ins and the flags.
    pub root: PathBuf,
    /// A `sys/devices/system` folder.
    pub device_path: PathBuf,
    /// The kubelet's config file.
    pub kubelet_conf: Option<PathBuf>,
    /// The kubelet's folder of drop-ins.
    pub kubelet_conf_dir: Option<PathBuf>,
    /// `cpu_manager_state`, in the kubelet's folder.
    pub cpu_manager_state: PathBuf,
    /// The pod-resources socket, unless it is not to be used.
    pub pod_resources: Option<PathBuf>,
    /// Published in place of the kubelet's own reservations.
    pub reservations: Reservations,
}

impl Sources {
    /// The usual paths of a host whose file system is at `root`.
    pub fn under(root: &Path) -> Self {
        Self::with_kubelet_dir(root, &root.join(KUBELET_DIR))
    }

    /// Like [`under`](Self::under), with the kubelet's folder where this process sees it.
    pub fn with_kubelet_dir(root: &Path, kubelet_dir: &Path) -> Self {
        Self {
            root: root.to_owned(),
            device_path: root.join(SYSTEM),
            kubelet_conf: None,
            kubelet_conf_dir: None,
            cpu_manager_state: kubelet_dir.join("cpu_manager_state"),
            pod_resources: Some(kubelet_dir.join("pod-resources/kubelet.sock")),
            reservations: Reservations::default(),
        }
    }

    fn beside_state(&self, name: &str) -> PathBuf {
        self.cpu_manager_state.with_file_name(name)
    }

    fn names_config(&self) -> bool {
        self.kubelet_conf.is_some() || self.kubelet_conf_dir.is_some()
    }

    /// The rest of sysfs tells a GPU's memory from RAM, so it is read too where it is in reach.
    fn machine(&self) -> Result<Machine, Error> {
        let root = (self.device_path.ancestors().nth(3))
            .filter(|root| self.device_path.ends_with(SYSTEM) && root.is_dir());
        Ok(match root {
            Some(root) => Machine::discover(root)?,
            None => Machine::discover_system(&self.device_path)?,
        })
    }
}

impl Default for Sources {
    fn default() -> Self {
        Self::under(Path::new("/"))
    }
}

/// What the agent knows already, and so is not read again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Supplied {
    /// The hardware.
    pub machine: Machine,
    /// The kubelet's settings.
    pub settings: KubeletSettings,
    /// What claims hold.
    pub ledger: Ledger,
    /// The GPUs that are offered to claims.
    pub gpus: Vec<PciAddress>,
}

/// Reads the sources, and remembers what is slow to find or may be away for a while.
#[derive(Clone)]
pub(crate) struct Reader {
    pub(crate) sources: Sources,
    pub(crate) supplied: Option<Supplied>,
    /// What the last reading had to do without.
    pub(crate) remarks: Vec<Problem>,
    /// The folders of the checkpoint's pods. The removal of one frees its CPUs, and changes no other file.
    pub(crate) pod_folders: Vec<PathBuf>,
    machine: Option<Machine>,
    /// A kubelet that restarts has no command line.
    kubelet_args: Option<Vec<String>>,
    pod_resources: Option<PodResources>,
}

impl Reader {
    pub(crate) fn new(sources: Sources) -> Self {
        Self {
            sources,
            supplied: None,
            remarks: Vec::new(),
            pod_folders: Vec::new(),
            machine: None,
            kubelet_args: None,
            pod_resources: None,
        }
    }

    /// sysfs and procfs announce no changes and take the longest, so they are read again only to `rescan`.
    pub(crate) async fn read(&mut self, rescan: bool) -> Result<Facts, Error> {
        let mut reader = self.clone();
        let reading = tokio::task::spawn_blocking(move || (reader.read_files(rescan), reader));
        let facts;
        (facts, *self) = match reading.await {
            Ok(read) => read,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and will drop this task too.
            Err(_) => std::future::pending().await,
        };
        let mut facts = facts?;
        // After the checkpoint, so that a pod which is in that and not in the answer has ended, and is not new.
        if let Some(socket) = &self.sources.pod_resources {
            match PodResources::read(socket).await {
                Ok(answer) => self.pod_resources = Some(answer),
                Err(error) => {
                    facts.pod_resources_stale = true;
                    let message = format!("{}; going by cpu_manager_state alone", describe(&error));
                    (self.remarks).push(Problem::remark("PodResourcesUnavailable", message));
                }
            }
            facts.pod_resources.clone_from(&self.pod_resources);
        }
        Ok(facts)
    }

    fn read_files(&mut self, rescan: bool) -> Result<Facts, Error> {
        self.remarks.clear();
        let mut facts = Facts::default();
        if let Some(supplied) = self.supplied.clone() {
            (facts.machine, facts.settings) = (supplied.machine, supplied.settings);
            (facts.ledger, facts.gpus) = (supplied.ledger, supplied.gpus);
        } else {
            facts.machine = match self.machine.take() {
                Some(machine) if !rescan => machine,
                _ => self.sources.machine()?,
            };
            self.machine = Some(facts.machine.clone());
            facts.settings = self.settings(rescan)?;
        }
        facts.checkpoint = CpuCheckpoint::read(&self.sources.cpu_manager_state)?;
        let folders = self.sources.beside_state("pods");
        let uids = facts.checkpoint.iter().flat_map(|state| state.pods.keys());
        facts.pods_on_disk = (uids.filter(|uid| folders.join(uid).try_exists().unwrap_or(true)))
            .cloned()
            .collect();
        self.pod_folders = Vec::from_iter(facts.pods_on_disk.iter().map(|uid| folders.join(uid)));
        Ok(facts)
    }

    fn settings(&mut self, rescan: bool) -> Result<KubeletSettings, Error> {
        let sources = &self.sources;
        if sources.names_config() {
            let (file, drop_ins) = (&sources.kubelet_conf, &sources.kubelet_conf_dir);
            return Ok(KubeletSettings::from_files(
                file.as_deref(),
                drop_ins.as_deref(),
            )?);
        }
        if rescan || self.kubelet_args.is_none() {
            self.kubelet_args = find_kubelet_args(&sources.root)?.or(self.kubelet_args.take());
        }
        if let Some(args) = &self.kubelet_args {
            return Ok(KubeletSettings::load(&sources.root, args)?);
        }
        let usual = sources.beside_state("config.yaml");
        if usual.exists() {
            return Ok(KubeletSettings::from_files(Some(&usual), None)?);
        }
        let message = format!(
            "no kubelet process is in {:?} and there is no {usual:?}, so the kubelet's settings count as unset; \
             name them with --kubelet-conf or --kubelet-conf-dir",
            sources.root.join("proc")
        );
        (self.remarks).push(Problem::remark("KubeletSettingsNotFound", message));
        Ok(KubeletSettings::default())
    }

    /// The files and folders of drop-ins whose change calls for a new reading.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let sources = &self.sources;
        let mut paths = vec![sources.cpu_manager_state.clone()];
        if let Some(socket) = &sources.pod_resources {
            // The API has no watch, but the kubelet saves these whenever its answer changes.
            paths.extend([
                socket.clone(),
                sources.beside_state("memory_manager_state"),
                sources.beside_state("device-plugins/kubelet_internal_checkpoint"),
            ]);
        }
        match &self.kubelet_args {
            _ if self.supplied.is_some() => {}
            _ if sources.names_config() => {
                paths.extend(sources.kubelet_conf.clone());
                paths.extend(sources.kubelet_conf_dir.clone());
            }
            // A reading reports what is wrong with the arguments.
            Some(args) => {
                paths.extend(KubeletSettings::paths(&sources.root, args).unwrap_or_default())
            }
            None => paths.push(sources.beside_state("config.yaml")),
        }
        paths
    }
}
