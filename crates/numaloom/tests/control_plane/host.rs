//! A small host for an agent to read with `--root`.

use std::fs;

use super::*;

pub(crate) const GPU: &str = "gpu-0000-81-00-0";
pub(crate) const KUBELET_HEADER: &str =
    "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

/// Two NUMA nodes of two cores with two threads, 8 GiB and 64 hugepages each, and a GPU on node 1.
pub(crate) struct Host {
    pub(crate) agent: SimulatedAgent,
}

impl Host {
    /// The agent is not started yet. It reads the host again each second.
    pub(crate) fn new(cluster: &Cluster, node: &str) -> Result<Self> {
        let mut agent = cluster.agent(node)?;
        let root = agent.path("root");
        agent
            .flag("--config", root.join("settings.yaml"))
            .flag("--root", root);
        let host = Self { agent };
        host.write("settings.yaml", "rescanSeconds: 1")?;

        host.write("sys/devices/system/cpu/online", "0-7")?;
        for cpu in 0..8 {
            let topology = format!("sys/devices/system/cpu/cpu{cpu}/topology");
            host.write(
                &format!("{topology}/core_cpus_list"),
                format!("{}-{}", cpu & !1, cpu | 1),
            )?;
            host.write(
                &format!("{topology}/package_cpus_list"),
                format!("{}-{}", cpu & !3, cpu | 3),
            )?;
        }
        host.write("sys/devices/system/node/online", "0-1")?;
        for (id, cpus) in ["0-3", "4-7"].into_iter().enumerate() {
            let folder = format!("sys/devices/system/node/node{id}");
            host.write(&format!("{folder}/cpulist"), cpus)?;
            host.write(
                &format!("{folder}/meminfo"),
                format!("Node {id} MemTotal:       8388608 kB"),
            )?;
            for count in ["nr_hugepages", "free_hugepages"] {
                host.write(
                    &format!("{folder}/hugepages/hugepages-2048kB/{count}"),
                    "64",
                )?;
            }
        }
        host.add_gpu("0000:81:00.0")?;
        Ok(host)
    }

    /// Adds a GPU to NUMA node 1.
    pub(crate) fn add_gpu(&self, address: &str) -> Result<()> {
        for (file, value) in [
            ("class", "0x030200"),
            ("vendor", "0x10de"),
            ("device", "0x2330"),
            ("numa_node", "1"),
        ] {
            self.write(&format!("sys/bus/pci/devices/{address}/{file}"), value)?;
        }
        Ok(())
    }

    /// Replaces a file at once, as the agent may be reading it.
    pub(crate) fn write(&self, path: &str, content: impl AsRef<str>) -> Result<()> {
        let (path, draft) = (self.agent.path("root").join(path), self.agent.path("draft"));
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(&draft, format!("{}\n", content.as_ref()))?;
        Ok(fs::rename(draft, path)?)
    }

    /// Makes it look as if a kubelet ran with a config file, a drop-in folder and `flags`.
    pub(crate) fn run_kubelet(&self, flags: &[&str]) -> Result<()> {
        self.write("etc/kubelet/config.yaml", KUBELET_HEADER)?;
        self.write("etc/kubelet/conf.d/00-empty.conf", KUBELET_HEADER)?;
        let args = [
            &[
                "/usr/bin/kubelet",
                "--config=/etc/kubelet/config.yaml",
                "--config-dir",
                "/etc/kubelet/conf.d",
            ],
            flags,
            &["-v=2"],
        ]
        .concat();
        self.write("proc/900/cmdline", args.join("\0"))?;
        self.write("proc/900/status", "Uid:\t0\t0\t0\t0\nNSpid:\t900")?;
        self.write("proc/900/comm", "kubelet")
    }
}
