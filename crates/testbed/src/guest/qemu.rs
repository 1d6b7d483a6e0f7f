//! The virtual machine's hardware.

use std::env;

use super::network::{self, Ports};
use super::{GPUS, MEMORY_PER_NODE};

/// The kernel's first program lays the seed over the stock disk, and hands over to systemd.
const FIRST_PROGRAM: &str = "mount -t devtmpfs dev /dev && /sbin/modprobe virtio_blk && \
                             tar -xmf /dev/vda -C / && exec /sbin/init";

/// The files that these name are in the scratch folder, so that no path needs QEMU's quoting.
pub(super) fn arguments(ports: &Ports) -> Vec<String> {
    // /dev/kvm may exist and still fail in early boot, so it is used only on request.
    let (accelerator, cpu) = match env::var_os("NUMALOOM_KVM") {
        Some(value) if value == "1" => ("kvm", "host"),
        _ => ("tcg,thread=multi", "Nehalem"),
    };
    // Emulated CPUs that wait for each other are slow, so most come online after the boot. Fixed addresses let QEMU
    // reuse translated code.
    let kernel_arguments = format!(
        "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 maxcpus=2 norandmaps nokaslr mitigations=off \
         audit=0 apparmor=0 selinux=0 init_on_alloc=0 nowatchdog cryptomgr.notests no_timer_check tsc=reliable \
         init=/bin/sh -- -c \"{FIRST_PROGRAM}\""
    );
    let mut arguments =
        Vec::from(["-nodefaults", "-no-user-config", "-no-reboot"].map(String::from));
    let mut add = |flag: &str, value: &str| arguments.extend([flag.to_owned(), value.to_owned()]);
    add("-machine", "q35,sata=off,smbus=off,i8042=off");
    add("-accel", accelerator);
    add("-cpu", cpu);
    add("-smp", "8,sockets=2,cores=2,threads=2");
    add("-m", &format!("{}M", 2 * MEMORY_PER_NODE));
    add("-display", "none");
    add("-serial", "stdio");
    add("-kernel", "vmlinuz");
    add("-append", &kernel_arguments);

    // Two kinds of disk, since two of a kind get their names in either order.
    add(
        "-drive",
        "if=none,id=root,file=root.ext4,format=raw,snapshot=on",
    );
    add("-device", "nvme,drive=root,serial=root");
    add(
        "-drive",
        "if=none,id=seed,file=seed.tar,format=raw,readonly=on",
    );
    add("-device", "virtio-blk-pci,drive=seed");
    add("-netdev", &network::qemu_backend("net", ports));
    add("-device", "virtio-net-pci,netdev=net,romfile=");

    for (node, gpu) in GPUS.iter().enumerate() {
        let (first_cpu, last_cpu) = (4 * node, 4 * node + 3);
        let root_bus = gpu.bus - 1;
        add(
            "-object",
            &format!("memory-backend-ram,id=ram{node},size={MEMORY_PER_NODE}M"),
        );
        add(
            "-numa",
            &format!("node,nodeid={node},cpus={first_cpu}-{last_cpu},memdev=ram{node}"),
        );
        add(
            "-device",
            &format!("pxb-pcie,id=root{node},bus=pcie.0,bus_nr={root_bus},numa_node={node}"),
        );
        add(
            "-device",
            &format!("pcie-root-port,id=port{node},bus=root{node},chassis={node}"),
        );
        add("-device", &format!("pci-testdev,bus=port{node}"));
    }
    arguments
}
