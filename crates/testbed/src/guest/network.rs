//! The guest's network: QEMU's user mode, closed but for four forwarded ports.
//!
//! The API server's service address, the node and its pods all lie in that one network, and the node answers ARP for its
//! pods. So no kube-proxy and no NAT are needed, whose iptables calls are slow under emulation.

use serde_json::{Value, json};

use crate::control_plane::API_SERVICE_ADDRESS;

pub(super) const NODE_ADDRESS: &str = "10.96.1.15";
const HOST_ADDRESS: &str = "10.96.1.2";
/// The first three numbers of a /24.
pub(super) const POD_NETWORK: &str = "10.96.2";

pub(super) const KUBELET_PORT: u16 = 10250;
pub(super) const SHELL_PORT: u16 = 7000;
pub(super) const RELAY_PORT: u16 = 7001;

/// Ports on the host's loopback.
pub(super) struct Ports {
    pub(super) api_server: u16,
    pub(super) kubelet: u16,
    pub(super) shell: u16,
    pub(super) relay: u16,
}

pub(super) fn qemu_backend(id: &str, ports: &Ports) -> String {
    let Ports {
        api_server,
        kubelet,
        shell,
        relay,
    } = ports;
    // A `tcp:` target would carry one connection only; a command is run for each.
    format!(
        "user,id={id},restrict=on,ipv6=off,net=10.96.0.0/16,host={HOST_ADDRESS},dns=10.96.1.3,dhcpstart={NODE_ADDRESS},\
         hostfwd=tcp:127.0.0.1:{kubelet}-{NODE_ADDRESS}:{KUBELET_PORT},\
         hostfwd=tcp:127.0.0.1:{shell}-{NODE_ADDRESS}:{SHELL_PORT},\
         hostfwd=tcp:127.0.0.1:{relay}-{NODE_ADDRESS}:{RELAY_PORT},\
         guestfwd=tcp:{API_SERVICE_ADDRESS}:443-cmd:socat -lf /dev/null STDIO TCP:127.0.0.1:{api_server},,nodelay"
    )
}

/// What the guest runs at boot.
pub(super) fn commands() -> [String; 4] {
    [
        "sysctl -q net.ipv4.ip_forward=1 net.ipv4.conf.eth0.proxy_arp=1 net.ipv4.neigh.eth0.proxy_delay=0 \
         net.ipv6.conf.default.disable_ipv6=1 net.ipv6.conf.eth0.disable_ipv6=1"
            .into(),
        format!("ip address add {NODE_ADDRESS}/16 dev eth0"),
        "ip link set eth0 up".into(),
        format!("ip route add default via {HOST_ADDRESS}"),
    ]
}

/// A program that reads a pod's `address:port` from a connection, and joins the two. QEMU forwards only to addresses
/// that are known at boot.
pub(super) fn relay() -> String {
    format!(
        "#!/bin/sh\nread -r target\ncase $target in *[!0-9.:]*) ;; {POD_NETWORK}.*) exec socat STDIO TCP4:$target,nodelay ;; esac\n"
    )
}

pub(super) fn cni_configuration() -> Value {
    json!({
        "cniVersion": "1.0.0",
        "name": "pods",
        "plugins": [{
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": format!("{POD_NETWORK}.0/24"), "routes": [{"dst": "0.0.0.0/0"}]},
        }],
    })
}
