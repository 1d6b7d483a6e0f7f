//! A controller on this machine, and the wait for any controller's webhook.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::sandbox::free_ports;
use crate::{ControlPlane, Daemon, NAMESPACE, wait_for};

/// The role of a [`LocalController`].
pub struct Controller {
    webhook: SocketAddr,
}

/// A controller outside the cluster, under the chart's service account.
pub type LocalController = Daemon<Controller>;

impl LocalController {
    /// A controller that has not been started. The API server calls it only with `--webhook-url`.
    pub fn new(binary: &Path, plane: &ControlPlane) -> Result<Self> {
        let kubeconfig = plane.service_account_kubeconfig(NAMESPACE, "numaloom-controller")?;
        let [port] = free_ports()?;
        let webhook = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let mut controller =
            Self::of(Controller { webhook }, binary, &["controller"], &kubeconfig)?;
        controller.flag("--webhook-listen", webhook.to_string());
        Ok(controller)
    }

    /// Starts one, and returns once the API server calls its webhook.
    pub fn serving(binary: &Path, plane: &ControlPlane) -> Result<Self> {
        let mut controller = Self::new(binary, plane)?;
        controller
            .flag("--webhook-url", controller.webhook_url())
            .start()?;
        plane.wait_for_webhook()?;
        Ok(controller)
    }

    /// Where its webhook listens.
    pub fn webhook_address(&self) -> SocketAddr {
        self.role.webhook
    }

    /// The same, as a URL.
    pub fn webhook_url(&self) -> String {
        format!("https://{}/pods", self.role.webhook)
    }
}

impl ControlPlane {
    /// Waits until the API server gets an answer from numaloom's webhook. It fails open, so nothing else shows that.
    pub fn wait_for_webhook(&self) -> Result<()> {
        let annotation = "numaloom.dev/claim-statuses";
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "webhook-probe", "annotations": {annotation: "[]"}},
            "spec": {
                "resourceClaims": [{"name": "claim", "resourceClaimName": "webhook-probe"}],
                "containers": [{"name": "main", "image": "none"}],
            },
        });
        wait_for("the webhook to answer", Duration::from_secs(120), || {
            let create = [
                "create",
                "--dry-run=server",
                "--validate=false",
                "-o=json",
                "-f",
                "-",
            ];
            let admitted = self.kubectl_with_input(&create, &pod.to_string())?;
            ensure!(
                !admitted.contains(annotation),
                "a pod is admitted as it was sent"
            );
            Ok(())
        })
    }
}
