//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback.

mod audit;
mod client;
mod egress;
mod pki;
mod servers;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use self::egress::Egress;
use self::pki::Authority;
use crate::sandbox::{Sandbox, free_ports};
use crate::{files, setup};

pub(crate) const FEATURE_GATES: [&str; 3] = [
    "DRAConsumableCapacity",
    "DRADeviceTaints",
    "ResourceHealthStatus",
];
const SERVICE_NETWORK: &str = "10.96.0.0/24";
/// Where pods expect the API server: the first address of the service network.
pub(crate) const API_SERVICE_ADDRESS: &str = "10.96.0.1";

const START_TIMEOUT: Duration = Duration::from_secs(180);

/// A running control plane with no nodes. Dropping it stops it.
pub struct ControlPlane {
    pub(crate) egress: Egress,
    pub(crate) authority: Authority,
    pub(crate) port: u16,
    pub(crate) sandbox: Sandbox,
    scheduler_port: u16,
    kubeconfig: PathBuf,
    kubectl: PathBuf,
    helm: PathBuf,
}

impl ControlPlane {
    /// Starts one, and returns once pods can be created in the `default` namespace.
    pub fn start() -> Result<Self> {
        Self::start_with_gates(|_| true)
    }

    /// Starts one with one of its usual feature gates off.
    pub fn start_without_gate(gate: &str) -> Result<Self> {
        Self::start_with_gates(|other| other != gate)
    }

    fn start_with_gates(is_on: impl Fn(&str) -> bool) -> Result<Self> {
        setup::control_plane()?;
        let (kubectl, helm) = (setup::program("kubectl")?, setup::program("helm")?);
        let sandbox = Sandbox::new("control-plane")?;
        let scratch = sandbox.scratch();
        let [port, etcd_port, etcd_peer_port, scheduler_port] = free_ports()?;
        let plane = Self {
            egress: Egress::listen(&scratch.join("egress.sock"))?,
            authority: Authority::create(scratch)?,
            port,
            scheduler_port,
            kubeconfig: scratch.join("admin.kubeconfig"),
            kubectl,
            helm,
            sandbox,
        };
        plane.write_configuration()?;

        let gates = FEATURE_GATES.map(|gate| format!("{gate}={}", is_on(gate)));
        let start = |name: &'static str, mut flags: Vec<String>| {
            if name.starts_with("kube-") {
                flags.push(format!("--feature-gates={}", gates.join(",")));
            }
            plane.sandbox.start(name, &setup::program(name)?, &flags)
        };
        let wait_for = |what, args: &[&str]| {
            let check = || plane.kubectl(args);
            plane.sandbox.wait_for(what, START_TIMEOUT, check)
        };
        start("etcd", servers::etcd(etcd_port, etcd_peer_port))?;
        start(
            "kube-apiserver",
            servers::api_server(port, etcd_port, &plane.audit_log()),
        )?;
        wait_for("the API server", &["get", "--raw=/readyz"])?;
        start("kube-controller-manager", servers::controller_manager())?;
        start("kube-scheduler", servers::scheduler(scheduler_port))?;
        wait_for(
            "the controller manager",
            &[
                "get",
                "serviceaccount/default",
                "configmap/kube-root-ca.crt",
            ],
        )?;
        Ok(plane)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes a kubeconfig that acts as an existing service account, in its namespace.
    pub fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let token = self.kubectl(&["create", "token", name, "-n", namespace, "--duration=24h"])?;
        let user = json!({"token": token.trim()});
        // A new file each time, as another thread may be reading an earlier one.
        let (_, path) = tempfile::Builder::new()
            .suffix(".kubeconfig")
            .tempfile_in(self.sandbox.scratch())?
            .keep()?;
        self.write_kubeconfig(&path, namespace, &user)?;
        Ok(path)
    }

    /// How many requests `user` has made to create, change or delete `resource`, whether or not they succeeded.
    ///
    /// `resource` is a plural such as `resourceslices`, and includes its subresources. A service account's user is
    /// `system:serviceaccount:<namespace>:<name>`.
    pub fn count_writes(&self, user: &str, resource: &str) -> Result<usize> {
        audit::count_writes(&files::read_text(&self.audit_log())?, user, resource)
    }

    /// The scheduler's `/metrics`.
    pub fn scheduler_metrics(&self) -> Result<String> {
        let server = format!("--server=https://127.0.0.1:{}", self.scheduler_port);
        self.kubectl(&["get", "--raw=/metrics", &server])
    }

    /// The folder with each server's log and the audit log. It outlives the cluster.
    pub fn logs_dir(&self) -> &Path {
        self.sandbox.logs()
    }

    fn audit_log(&self) -> PathBuf {
        self.logs_dir().join("audit.log")
    }

    fn write_configuration(&self) -> Result<()> {
        let file = |name: &str| self.sandbox.scratch().join(name);
        let hosts = format!("IP:127.0.0.1,IP:{API_SERVICE_ADDRESS},DNS:kubernetes.default.svc");
        self.authority
            .issue("apiserver", "/CN=kube-apiserver", Some(&hosts))?;
        self.authority.issue("tokens", "/CN=token-signer", None)?;
        for (name, subject) in [
            ("admin", "/O=system:masters/CN=admin"),
            (
                "controller-manager",
                "/O=system:masters/CN=system:kube-controller-manager",
            ),
            ("scheduler", "/CN=system:kube-scheduler"),
        ] {
            self.authority.issue(name, subject, None)?;
            let user = json!({
                "client-certificate": file(&format!("{name}.crt")),
                "client-key": file(&format!("{name}.key")),
            });
            self.write_kubeconfig(&file(&format!("{name}.kubeconfig")), "default", &user)?;
        }
        let egress = servers::egress_selector(&file("egress.sock"));
        files::write(&file("egress.json"), egress.to_string())?;
        files::write(&file("audit-policy.json"), audit::policy().to_string())
    }

    fn write_kubeconfig(&self, path: &Path, namespace: &str, user: &Value) -> Result<()> {
        let server = format!("https://127.0.0.1:{}", self.port);
        let authority = self.sandbox.scratch().join("ca.crt");
        files::write(path, kubeconfig(&server, &authority, namespace, user))
    }
}

pub(crate) fn kubeconfig(server: &str, authority: &Path, namespace: &str, user: &Value) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "testbed", "cluster": {"server": server, "certificate-authority": authority}}],
        "users": [{"name": "testbed", "user": user}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed", "namespace": namespace}}],
        "current-context": "testbed",
    });
    format!("{config:#}\n")
}
