//! The files that turn stock Debian into a node of one cluster.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::network::{self, NODE_ADDRESS, RELAY_PORT, SHELL_PORT};
use super::shell::Shell;
use super::{BUSYBOX_IMAGE, GPUS, NODE_NAME};
use crate::command::Run;
use crate::control_plane::{API_SERVICE_ADDRESS, ControlPlane, FEATURE_GATES, kubeconfig};
use crate::image::oci::{self, Reference};
use crate::tarball::Tarball;
use crate::{files, setup};

pub(super) const BUSYBOX_ARCHIVE: &str = "/var/lib/testbed/busybox.tar";
const AUTHORITY: &str = "/etc/kubernetes/pki/ca.crt";

pub(super) fn build(plane: &ControlPlane, shell: &Shell, busybox: &Path) -> Result<Vec<u8>> {
    let mut seed = Tarball::default();
    add_system(&mut seed, shell);
    add_runtime(&mut seed);
    add_kubelet(&mut seed, plane)?;
    seed.file(BUSYBOX_ARCHIVE, busybox_image(busybox)?);
    seed.to_bytes()
}

fn add_system(seed: &mut Tarball, shell: &Shell) {
    seed.file("/etc/hostname", format!("{NODE_NAME}\n"));
    seed.file(
        "/etc/hosts",
        format!("127.0.0.1 localhost\n{NODE_ADDRESS} {NODE_NAME}\n"),
    );
    seed.file("/etc/resolv.conf", "");
    seed.file("/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
    // All of them now, while few CPUs are online: loading one later stops every CPU many times.
    seed.file(
        "/etc/modules-load.d/testbed.conf",
        "virtio_net\noverlay\nveth\n",
    );
    seed.file(
        "/etc/systemd/journald.conf.d/testbed.conf",
        "[Journal]\nStorage=volatile\nRateLimitBurst=0\nCompress=no\n",
    );
    // Tests restart services faster than systemd allows, and emulation starves watchdogs.
    seed.file(
        "/etc/systemd/system/service.d/testbed.conf",
        "[Unit]\nStartLimitIntervalSec=0\n[Service]\nWatchdogSec=0\nTimeoutStartSec=300\n",
    );

    // The host may have fewer CPUs than the guest, and then Go's idle threads spin against each other.
    seed.file(
        "/etc/systemd/system.conf.d/testbed.conf",
        "[Manager]\nDefaultEnvironment=GOMAXPROCS=2 GOGC=400\n",
    );

    // The boot ends with this service. There are no logins, and the host starts the rest.
    seed.program("/usr/local/bin/testbed-shell", shell.server());
    let network = network::commands().map(|command| format!("ExecStartPre={command}\n"));
    seed.file(
        "/etc/systemd/system/testbed-shell.service",
        format!(
            "[Service]\n{}ExecStart=socat TCP4-LISTEN:{SHELL_PORT},fork,backlog=64,nodelay EXEC:testbed-shell,nofork\n",
            network.concat()
        ),
    );
    seed.program("/usr/local/bin/testbed-relay", network::relay());
    seed.file(
        "/etc/systemd/system/testbed-relay.service",
        format!("[Service]\nExecStart=socat TCP4-LISTEN:{RELAY_PORT},fork,backlog=64,nodelay EXEC:testbed-relay,nofork\n"),
    );
    seed.file(
        "/etc/systemd/system/testbed.target",
        "[Unit]\nRequires=basic.target testbed-shell.service testbed-relay.service\nAllowIsolate=yes\n",
    );
    seed.link("/etc/systemd/system/default.target", "testbed.target");
    for slow_and_needless in [
        "ldconfig.service",
        "systemd-firstboot.service",
        "systemd-journal-catalog-update.service",
        "timers.target",
    ] {
        seed.link(
            format!("/etc/systemd/system/{slow_and_needless}"),
            "/dev/null",
        );
    }
}

fn add_runtime(seed: &mut Tarball) {
    let configuration = format!(
        r#"version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX_IMAGE}"
enable_cdi = true
disable_hugetlb_controller = false
stats_collect_period = 600
cni.bin_dir = "/usr/lib/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true

[plugins."io.containerd.nri.v1.nri"]
disable = false
"#
    );
    seed.file("/etc/containerd/config.toml", configuration);
    seed.file(
        "/etc/cni/net.d/10-pods.conflist",
        pretty(&network::cni_configuration()),
    );

    let devices = GPUS.map(|gpu| {
        json!({
            "name": gpu.name,
            "annotations": {
                "numaloom.dev/pci-address": format!("0000:{:02x}:00.0", gpu.bus),
                "numaloom.dev/product-name": "QEMU test device",
            },
            "containerEdits": {"deviceNodes": [{"path": gpu.device_node}]},
        })
    });
    let spec = json!({"cdiVersion": "0.6.0", "kind": "example.com/gpu", "devices": devices});
    seed.file("/etc/cdi/example.com-gpu.json", pretty(&spec));
}

fn add_kubelet(seed: &mut Tarball, plane: &ControlPlane) -> Result<()> {
    let subject = format!("/O=system:nodes/CN=system:node:{NODE_NAME}");
    plane.authority.issue("kubelet", &subject, None)?;
    for name in ["ca.crt", "kubelet.crt", "kubelet.key"] {
        let contents = files::read(&plane.sandbox.scratch().join(name))?;
        seed.file(format!("/etc/kubernetes/pki/{name}"), contents);
    }
    let user = json!({"client-certificate": "pki/kubelet.crt", "client-key": "pki/kubelet.key"});
    let server = format!("https://{API_SERVICE_ADDRESS}");
    seed.file(
        "/etc/kubernetes/kubelet.conf",
        kubeconfig(&server, AUTHORITY.as_ref(), "default", &user),
    );

    seed.program(
        "/usr/bin/kubelet",
        files::read(&setup::program("kubelet")?)?,
    );
    seed.file("/var/lib/kubelet/config.yaml", kubelet_configuration());
    seed.folder("/etc/kubernetes/kubelet.conf.d", 0o755);
    seed.file(
        "/etc/systemd/system/kubelet.service",
        format!(
            "[Unit]\nAfter=containerd.service\n[Service]\nRestart=always\nRestartSec=1\n\
             ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf \
             --config=/var/lib/kubelet/config.yaml --config-dir=/etc/kubernetes/kubelet.conf.d \
             --node-ip={NODE_ADDRESS} --housekeeping-interval=60s\n"
        ),
    );
    Ok(())
}

fn kubelet_configuration() -> String {
    let gates = FEATURE_GATES
        .map(|gate| format!("  {gate}: true\n"))
        .concat();
    format!(
        r#"apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: {AUTHORITY}
cgroupDriver: systemd
clusterDNS:
- 10.96.0.10
clusterDomain: cluster.local
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
evictionHard:
  memory.available: 100Mi
featureGates:
{gates}imageGCHighThresholdPercent: 100
kubeReserved:
  cpu: 500m
  memory: 256Mi
makeIPTablesUtilChains: false
runtimeRequestTimeout: 5m
volumeStatsAggPeriod: 1h
"#
    )
}

/// Its default command waits for SIGTERM, so it is the pods' sandbox image too.
fn busybox_image(busybox: &Path) -> Result<Vec<u8>> {
    let mut layer = Tarball::default();
    for applet in Command::new(busybox).arg("--list").read()?.lines() {
        layer.link(format!("/bin/{applet}"), "busybox");
    }
    layer.program("/bin/busybox", files::read(busybox)?);
    layer.folder("/tmp", 0o1777);
    let wait = "trap 'exit 0' TERM INT; sleep 2147483647 & wait";
    let settings = json!({"Cmd": ["sh", "-c", wait], "Env": ["PATH=/bin"]});
    oci::archive(&Reference::parse(BUSYBOX_IMAGE)?, &layer, &settings)
}

fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}
