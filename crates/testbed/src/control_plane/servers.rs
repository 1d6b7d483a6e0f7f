//! The servers' flags. Paths are relative to the scratch folder, in which they run.

use std::path::Path;

use serde_json::{Value, json};

use super::SERVICE_NETWORK;

pub(super) fn etcd(client_port: u16, peer_port: u16) -> Vec<String> {
    let client = format!("http://127.0.0.1:{client_port}");
    let peer = format!("http://127.0.0.1:{peer_port}");
    vec![
        "--data-dir=etcd".into(),
        "--unsafe-no-fsync".into(),
        format!("--listen-client-urls={client}"),
        format!("--advertise-client-urls={client}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
    ]
}

pub(super) fn api_server(port: u16, etcd_port: u16, audit_log: &Path) -> Vec<String> {
    let mut flags = owned(&[
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--egress-selector-config-file=egress.json",
        // The guest has no kube-proxy, so a Service is reached at its pods' own addresses.
        "--enable-aggregator-routing",
        "--tls-cert-file=apiserver.crt",
        "--tls-private-key-file=apiserver.key",
        "--client-ca-file=ca.crt",
        "--kubelet-client-certificate=admin.crt",
        "--kubelet-client-key=admin.key",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=tokens.crt",
        "--service-account-signing-key-file=tokens.key",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        // Nothing would take its taint off a node without a kubelet.
        "--disable-admission-plugins=TaintNodesByCondition",
        "--allow-privileged",
        // Without it, DRADeviceTaints hangs the scheduler at start.
        "--runtime-config=resource.k8s.io/v1alpha3=true",
        "--audit-policy-file=audit-policy.json",
        "--audit-log-maxsize=10000",
    ]);
    flags.extend([
        format!("--secure-port={port}"),
        format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
        format!("--service-cluster-ip-range={SERVICE_NETWORK}"),
        format!("--audit-log-path={}", audit_log.display()),
    ]);
    flags
}

pub(super) fn controller_manager() -> Vec<String> {
    owned(&[
        "--kubeconfig=controller-manager.kubeconfig",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
        "--root-ca-file=ca.crt",
        "--flex-volume-plugin-dir=volume-plugins",
        // It would evict the pods of nodes without a kubelet, and of a guest whose kubelet a test has stopped.
        "--controllers=*,-node-lifecycle-controller",
    ])
}

pub(super) fn scheduler(port: u16) -> Vec<String> {
    owned(&[
        "--kubeconfig=scheduler.kubeconfig",
        "--bind-address=127.0.0.1",
        &format!("--secure-port={port}"),
        "--tls-cert-file=apiserver.crt",
        "--tls-private-key-file=apiserver.key",
        "--authorization-always-allow-paths=/metrics",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ])
}

pub(super) fn egress_selector(socket: &Path) -> Value {
    json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{
            "name": "cluster",
            "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}},
        }],
    })
}

fn owned(flags: &[&str]) -> Vec<String> {
    flags.iter().map(|flag| (*flag).to_owned()).collect()
}
