//! A node with two NUMA nodes, in QEMU.

mod network;
mod qemu;
mod seed;
mod shell;

use std::os::unix::fs::symlink;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::network::{KUBELET_PORT, NODE_ADDRESS, POD_NETWORK, Ports};
use self::shell::Shell;
use crate::sandbox::{Sandbox, free_ports};
use crate::setup::{self, GuestSystem};
use crate::{ControlPlane, files};

/// An image that the guest has from the start. With no command, it waits until it is told to stop.
pub const BUSYBOX_IMAGE: &str = "localhost/busybox:testbed";

const NODE_NAME: &str = "guest";
/// In MiB.
const MEMORY_PER_NODE: u32 = 2048;
const HUGEPAGES_PER_NODE: u32 = 64;
const PATIENCE: Duration = Duration::from_secs(300);

/// A PCI test device that stands in for a GPU.
struct Gpu {
    name: &'static str,
    bus: u8,
    device_node: &'static str,
}

/// By NUMA node.
const GPUS: [Gpu; 2] = [
    Gpu {
        name: "gpu0",
        bus: 0x41,
        device_node: "/dev/testgpu0",
    },
    Gpu {
        name: "gpu1",
        bus: 0x81,
        device_node: "/dev/testgpu1",
    },
];

/// A virtual machine with a real kubelet and containerd, joined to a control plane. Dropping it switches it off.
///
/// | NUMA node | CPUs (by core) | Memory | 2 MiB hugepages | CDI device | PCI address | Device node |
/// |---|---|---|---|---|---|---|
/// | 0 | 0-1, 2-3 | 2 GiB | 64 | `example.com/gpu=gpu0` | `0000:41:00.0` | `/dev/testgpu0` |
/// | 1 | 4-5, 6-7 | 2 GiB | 64 | `example.com/gpu=gpu1` | `0000:81:00.0` | `/dev/testgpu1` |
pub struct Guest {
    shell: Shell,
    sandbox: Sandbox,
}

impl Guest {
    /// Boots one, and returns once its Node is Ready. A control plane takes one guest.
    pub fn start(plane: &ControlPlane) -> Result<Self> {
        let guest = Self::boot(plane)?;
        guest
            .start_node()
            .with_context(|| format!("see the logs in {}", guest.logs_dir().display()))?;
        guest
            .sandbox
            .wait_for("the node to be Ready", PATIENCE, || {
                let node = plane.get_json(&["node", NODE_NAME])?;
                let conditions = &node["status"]["conditions"];
                let mut each = conditions.as_array().into_iter().flatten();
                ensure!(
                    each.any(|it| it["type"] == "Ready" && it["status"] == "True"),
                    "{conditions}"
                );
                Ok(())
            })?;
        Ok(guest)
    }

    /// The name of its Node.
    pub fn node_name(&self) -> &'static str {
        NODE_NAME
    }

    /// Runs a command in root's `sh`, and returns its output. An error holds its exit status and all that it printed.
    ///
    /// It fails after five silent minutes. A background job must redirect both of its outputs.
    pub fn run(&self, command: &str) -> Result<String> {
        self.run_with_input(command, &[])
    }

    /// Like [`run`](Self::run), with `input` on the command's standard input, as for `cat > file`.
    pub fn run_with_input(&self, command: &str, input: &[u8]) -> Result<String> {
        self.shell.run(command, input, PATIENCE)
    }

    /// Makes the images in an archive on the host available to pods.
    pub fn import_image(&self, archive: &Path) -> Result<()> {
        self.run_with_input("ctr -n k8s.io images import -", &files::read(archive)?)
            .map(drop)
    }

    /// Restarts the kubelet, and returns once it reports itself healthy.
    pub fn restart_kubelet(&self) -> Result<()> {
        self.run("systemctl restart kubelet")?;
        self.sandbox.wait_for("the kubelet", PATIENCE, || {
            self.run("busybox wget -qO- http://127.0.0.1:10248/healthz")
                .map(drop)
        })
    }

    /// Restarts containerd, and returns once it serves again. Containers keep running.
    pub fn restart_containerd(&self) -> Result<()> {
        self.run("systemctl restart containerd").map(drop)
    }

    /// The folder with the console (`qemu.log`) and the journal (`journal.log`), written as the guest runs. It
    /// outlives the guest.
    pub fn logs_dir(&self) -> &Path {
        self.sandbox.logs()
    }

    /// The end of the journal and of each container's log, to print when a test fails.
    pub fn recent_logs(&self) -> String {
        let command = "journalctl --no-hostname -n 40 -u kubelet -u containerd; \
                       find /var/log/pods -name '*.log' -exec tail -v -n 40 {} +";
        let logs = self.shell.run(command, &[], Duration::from_secs(30));
        let logs = logs.unwrap_or_else(|error| format!("{error:#}\n"));
        format!(
            "{logs}the whole journal is in {}",
            self.logs_dir().display()
        )
    }

    fn boot(plane: &ControlPlane) -> Result<Self> {
        let qemu = setup::qemu()?;
        let system = GuestSystem::ensure()?;
        let [kubelet, shell, relay] = free_ports()?;
        let ports = Ports {
            api_server: plane.port,
            kubelet,
            shell,
            relay,
        };
        let (shell, sandbox) = (Shell::new(ports.shell)?, Sandbox::new("guest")?);

        let scratch = sandbox.scratch();
        files::write(
            &scratch.join("seed.tar"),
            seed::build(plane, &shell, &system.busybox)?,
        )?;
        symlink(&system.kernel, scratch.join("vmlinuz"))?;
        symlink(&system.disk, scratch.join("root.ext4"))?;
        plane
            .egress
            .route(format!("{NODE_ADDRESS}:{KUBELET_PORT}"), ports.kubelet);
        plane.egress.relay(POD_NETWORK, ports.relay);
        sandbox.start("qemu", &qemu, &qemu::arguments(&ports))?;
        sandbox.wait_for("the guest to boot", PATIENCE, || {
            shell.run("true", &[], Duration::from_secs(2))
        })?;

        let journal = files::create(&sandbox.logs().join("journal.log"))?;
        shell.follow(
            "journalctl --follow --no-tail --no-hostname -o short-precise",
            journal,
        )?;
        Ok(Self { shell, sandbox })
    }

    fn start_node(&self) -> Result<()> {
        // What can be done before the other CPUs come online is quicker then.
        self.run("systemctl start dbus containerd")?;
        self.run(&format!(
            "ctr -n k8s.io images import {}",
            seed::BUSYBOX_ARCHIVE
        ))?;
        let online = self.run(
            "cd /sys/devices/system/cpu; for cpu in cpu[1-7]; do echo 1 > $cpu/online; done; cat online",
        )?;
        ensure!(online.trim() == "0-7", "the online CPUs are {online}");
        for (node, gpu) in GPUS.iter().enumerate() {
            let pool = format!(
                "/sys/devices/system/node/node{node}/hugepages/hugepages-2048kB/nr_hugepages"
            );
            let pages = self.run(&format!("echo {HUGEPAGES_PER_NODE} > {pool} && cat {pool}"))?;
            ensure!(
                pages.trim().parse() == Ok(HUGEPAGES_PER_NODE),
                "{pool} is {pages}"
            );
            // It reads like /dev/zero.
            self.run(&format!("mknod -m 666 {} c 1 5", gpu.device_node))?;
        }
        self.run("systemctl start kubelet").map(drop)
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.recent_logs());
        }
    }
}
