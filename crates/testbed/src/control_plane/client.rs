//! kubectl and Helm, as the administrator.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::ControlPlane;
use crate::command::Run;
use crate::{wait_for, workspace_root};

impl ControlPlane {
    /// Runs kubectl and returns its output. An error holds what it printed.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.client(&self.kubectl).args(args).read()
    }

    /// Runs kubectl with `input` on its standard input, for `-f -`.
    pub fn kubectl_with_input(&self, args: &[&str], input: &str) -> Result<String> {
        self.client(&self.kubectl).args(args).pipe(input.as_bytes())
    }

    /// Applies YAML or JSON, which may hold several documents.
    pub fn apply(&self, manifest: &str) -> Result<()> {
        self.kubectl_with_input(&["apply", "-f", "-"], manifest)
            .map(drop)
    }

    /// Runs `kubectl get <args> -o json`.
    pub fn get_json(&self, args: &[&str]) -> Result<Value> {
        let text = self.kubectl(&[&["get", "-o", "json"], args].concat())?;
        serde_json::from_str(&text).with_context(|| format!("kubectl get {args:?} printed no JSON"))
    }

    /// Runs Helm and returns its output. Relative paths, here and for kubectl, start at the root of the checkout.
    pub fn helm(&self, args: &[&str]) -> Result<String> {
        self.client(&self.helm).args(args).read()
    }

    /// Creates a namespace, and returns once pods can be created in it.
    pub fn create_namespace(&self, name: &str) -> Result<()> {
        self.kubectl(&["create", "namespace", name])?;
        wait_for("the default service account", super::START_TIMEOUT, || {
            self.kubectl(&["get", "serviceaccount", "default", "-n", name])
                .map(drop)
        })
    }

    /// Adds a Ready node without a kubelet: pods are bound to it, but never run.
    ///
    /// `resources` is both its capacity and its allocatable, as in `[("cpu", "8"), ("memory", "16Gi")]`.
    pub fn add_node(&self, name: &str, resources: &[(&str, &str)]) -> Result<()> {
        let resources: Map<_, _> = [("pods", "110")]
            .iter()
            .chain(resources)
            .map(|&(resource, amount)| (resource.to_owned(), amount.into()))
            .collect();
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
            "status": {
                "capacity": resources,
                "allocatable": resources,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        self.kubectl_with_input(&["create", "-f", "-"], &node.to_string())
            .map(drop)
    }

    /// With a home of its own, so that the user's settings, plugins and proxies play no part.
    fn client(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(workspace_root())
            .env_clear()
            .env("HOME", self.sandbox.scratch())
            .env("KUBECONFIG", &self.kubeconfig);
        command
    }
}
