//! `numaloom export` on this machine, reading a made-up host.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, json};

use crate::{Daemon, files};

/// The role of a [`LocalExporter`].
pub struct Exporter {
    cpus: u32,
}

/// An exporter whose host is in its own folder, with the paths that Volcano's manifest mounts: `device` and `kubelet`.
pub type LocalExporter = Daemon<Exporter>;

impl LocalExporter {
    /// An exporter that has not been started, under a kubelet with the static CPU policy and no pod-resources API.
    ///
    /// Neighbouring CPUs share a core. Each of the two NUMA nodes spans two sockets.
    pub fn new(binary: &Path, kubeconfig: &Path, node_name: &str, cpus: u32) -> Result<Self> {
        let mut exporter = Self::of(Exporter { cpus }, binary, &["export"], kubeconfig)?;
        exporter.flag("--node-name", node_name);
        for (flag, path) in [
            ("--device-path", "device"),
            ("--kubelet-conf", "kubelet/config.yaml"),
            ("--kubelet-conf-dir", "kubelet/conf.d"),
            ("--cpu-manager-state", "kubelet/cpu_manager_state"),
            ("--pod-resource-sock", "kubelet/pod-resources"),
        ] {
            exporter.flag(flag, exporter.path(path));
        }
        let group =
            |cpu: u32, size: u32| format!("{}-{}", cpu / size * size, cpu / size * size + size - 1);
        exporter.write("device/cpu/online", &group(0, cpus))?;
        for cpu in 0..cpus {
            for (file, size) in [("core_cpus_list", 2), ("package_cpus_list", cpus / 4)] {
                exporter.write(
                    &format!("device/cpu/cpu{cpu}/topology/{file}"),
                    &group(cpu, size),
                )?;
            }
        }
        for node in 0..2 {
            let list = group(node * cpus / 2, cpus / 2);
            exporter.write(&format!("device/node/node{node}/cpulist"), &list)?;
        }
        exporter.configure(
            "config.yaml",
            "cpuManagerPolicy: static\nkubeReserved: {cpu: 500m}",
        )?;
        files::make_folder(&exporter.path("kubelet/conf.d"))?;
        exporter.pin(&[])?;
        Ok(exporter)
    }

    /// Replaces a file by renaming, as the kubelet does.
    pub fn write(&self, path: &str, content: &str) -> Result<()> {
        let (path, draft) = (self.path(path), self.path("draft"));
        files::make_folder(path.parent().context("the path has no folder")?)?;
        files::write(&draft, content)?;
        Ok(std::fs::rename(draft, path)?)
    }

    /// Writes a config file or drop-in in the kubelet's folder, with its header.
    pub fn configure(&self, file: &str, fields: &str) -> Result<()> {
        let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration";
        self.write(&format!("kubelet/{file}"), &format!("{header}\n{fields}\n"))
    }

    /// Writes a checkpoint in which each of these pod UIDs has one CPU.
    pub fn pin(&self, pods: &[(&str, u32)]) -> Result<()> {
        let shared = (0..self.role.cpus).filter(|cpu| pods.iter().all(|(_, held)| held != cpu));
        let entries =
            (pods.iter()).map(|(uid, cpu)| (uid.to_string(), json!({"main": cpu.to_string()})));
        let state = json!({
            "policyName": "static",
            "defaultCpuSet": Vec::from_iter(shared.map(|cpu| cpu.to_string())).join(","),
            "entries": Map::from_iter(entries),
        });
        self.write("kubelet/cpu_manager_state", &state.to_string())
    }
}
