//! A control plane and a guest with numaloom's chart installed.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{BUSYBOX_IMAGE, ControlPlane, Guest, files, wait_for, workspace_root, write_image};

/// The namespace of the chart's release.
pub const NAMESPACE: &str = "numaloom-system";

const IMAGE_REPOSITORY: &str = "localhost/numaloom";
const IMAGE_TAG: &str = "testbed";
const PATIENCE: Duration = Duration::from_secs(300);

impl ControlPlane {
    /// Installs or upgrades the chart as the release `numaloom`, with `values` over its own.
    pub fn install_chart(&self, values: &Value) -> Result<()> {
        self.install_release("numaloom", values)
    }

    /// Like [`install_chart`](Self::install_chart), as the release `name`.
    pub fn install_release(&self, name: &str, values: &Value) -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        files::write(file.path(), values.to_string())?;
        let image = format!(
            "image.repository={IMAGE_REPOSITORY},image.tag={IMAGE_TAG},image.pullPolicy=Never"
        );
        let release = [
            "upgrade",
            "--install",
            name,
            "deploy/helm/numaloom",
            "--namespace",
            NAMESPACE,
            "--create-namespace",
        ];
        self.helm(
            &[
                &release[..],
                &["--set", &image, "--values", &file.path().to_string_lossy()],
            ]
            .concat(),
        )
        .map(drop)
    }

    /// The devices that numaloom publishes for a node, padding aside.
    pub fn devices(&self, node: &str) -> Result<Vec<Value>> {
        let slices = self.slices(node)?;
        let devices = slices
            .iter()
            .filter_map(|slice| slice["spec"]["devices"].as_array())
            .flatten();
        Ok(devices
            .filter(|device| device["attributes"]["kind"]["string"] != "padding")
            .cloned()
            .collect())
    }

    /// numaloom's ResourceSlices for a node.
    pub fn slices(&self, node: &str) -> Result<Vec<Value>> {
        self.items(&[
            "resourceslices",
            &format!("--field-selector=spec.driver=numaloom.dev,spec.nodeName={node}"),
        ])
    }

    /// Waits for an Event about the object `name` whose message has `text`, and returns the message.
    pub fn wait_for_event(&self, name: &str, text: &str) -> Result<String> {
        wait_for(
            &format!("an Event about {name} that says {text:?}"),
            PATIENCE,
            || {
                let events = self.items(&[
                    "events",
                    "--all-namespaces",
                    &format!("--field-selector=involvedObject.name={name}"),
                ])?;
                let messages: Vec<_> = events
                    .iter()
                    .filter_map(|event| event["message"].as_str())
                    .collect();
                let found = messages.iter().find(|message| message.contains(text));
                found
                    .map(ToString::to_string)
                    .with_context(|| format!("{messages:#?}"))
            },
        )
    }

    fn items(&self, args: &[&str]) -> Result<Vec<Value>> {
        Ok(self.get_json(args)?["items"]
            .as_array()
            .cloned()
            .unwrap_or_default())
    }
}

/// A real node with numaloom on it. Pods are in the namespace `default`.
pub struct Installed {
    /// The node. It is dropped first, while its API server still answers.
    pub guest: Guest,
    /// Its control plane.
    pub plane: ControlPlane,
}

impl Installed {
    /// Starts both, packs `binary` into an image, and installs the chart with its default values.
    pub fn start(binary: &Path) -> Result<Self> {
        let plane = ControlPlane::start()?;
        let guest = Guest::start(&plane)?;
        let folder = tempfile::tempdir()?;
        let archive = folder.path().join("image.tar");
        write_image(binary, &format!("{IMAGE_REPOSITORY}:{IMAGE_TAG}"), &archive)?;
        guest.import_image(&archive)?;

        let installed = Self { guest, plane };
        installed.configure(&Value::Object(Default::default()))?;
        Ok(installed)
    }

    /// Gives the release these values, and waits until an agent and a webhook with them are ready.
    ///
    /// Unless they say otherwise, the controller has one replica, since each pod is slow to start.
    pub fn configure(&self, values: &Value) -> Result<()> {
        let mut values = values.clone();
        if values["controller"]["replicas"].is_null() {
            values["controller"]["replicas"] = 1.into();
        }
        self.plane.install_chart(&values)?;
        self.wait_for_rollout(&values)
            .with_context(|| self.guest.recent_logs())
    }

    fn wait_for_rollout(&self, values: &Value) -> Result<()> {
        let timeout = format!("--timeout={}s", PATIENCE.as_secs());
        let rollout =
            |name| (self.plane).kubectl(&["-n", NAMESPACE, "rollout", "status", name, &timeout]);
        rollout("daemonset/numaloom-agent")?;

        let is_on = |part: &str| values[part]["enabled"] != false;
        let mut replicas = 0;
        if is_on("controller") {
            rollout("deployment/numaloom-controller")?;
            replicas = values["controller"]["replicas"]
                .as_u64()
                .unwrap_or_default();
        }
        // The API server keeps its connection to an old one until that ends.
        wait_for("the old controllers to end", PATIENCE, || {
            let selector = "--selector=app.kubernetes.io/component=controller";
            let pods = self
                .plane
                .items(&["pods", "-n", NAMESPACE, selector])?
                .len();
            ensure!(pods as u64 == replicas, "there are {pods}");
            Ok(())
        })?;
        if replicas > 0 && is_on("webhook") {
            self.plane.wait_for_webhook()?;
        }
        Ok(())
    }

    /// A manifest of `examples/`, with the image that the guest has.
    pub fn example(&self, file: &str) -> Result<String> {
        let text = files::read_text(&workspace_root().join("examples").join(file))?;
        Ok(text.replace("image: busybox", &format!("image: {BUSYBOX_IMAGE}")))
    }

    /// Starts the pod of `examples/aligned-pod.yaml` under another name, and waits until it runs.
    pub fn start_aligned_pod(&self, name: &str) -> Result<()> {
        let header = |name| format!("kind: Pod\nmetadata:\n  name: {name}\n");
        let manifest = self
            .example("aligned-pod.yaml")?
            .replace(&header("aligned"), &header(name));
        self.plane.apply(&manifest)?;
        self.wait_for_pod(name)
    }

    /// Waits until all of a pod's containers run.
    pub fn wait_for_pod(&self, pod: &str) -> Result<()> {
        let running = wait_for(&format!("pod {pod} to run"), PATIENCE, || {
            let status = &self.plane.get_json(&["pod", pod])?["status"];
            let containers = status["containerStatuses"]
                .as_array()
                .with_context(|| status.to_string())?;
            ensure!(
                containers
                    .iter()
                    .all(|container| container["state"]["running"].is_object()),
                "{status}"
            );
            Ok(())
        });
        running.with_context(|| {
            self.plane
                .kubectl(&["events", &format!("--for=pod/{pod}")])
                .unwrap_or_default()
        })
    }

    /// Runs a shell command inside a container, and returns its trimmed output.
    pub fn exec(&self, pod: &str, container: &str, command: &str) -> Result<String> {
        Ok(self
            .plane
            .kubectl(&["exec", pod, "-c", container, "--", "sh", "-c", command])?
            .trim()
            .to_owned())
    }

    /// A running container's cgroup, seen from the node.
    pub fn cgroup(&self, pod: &str, container: &str) -> Result<Cgroup<'_>> {
        let status = &self.plane.get_json(&["pod", pod])?["status"];
        let all = ["initContainerStatuses", "containerStatuses"]
            .into_iter()
            .filter_map(|list| status[list].as_array())
            .flatten();
        let id = all
            .filter(|entry| entry["name"] == container)
            .find_map(|entry| entry["containerID"].as_str()?.strip_prefix("containerd://"));
        let id = id.with_context(|| format!("pod {pod} has no container {container}: {status}"))?;
        let found = self.guest.run(&format!(
            "find /sys/fs/cgroup/kubepods.slice -type d -name 'cri-containerd-{id}.scope'"
        ))?;
        ensure!(
            !found.is_empty(),
            "container {container} of pod {pod} has no cgroup"
        );
        Ok(Cgroup {
            guest: &self.guest,
            path: found.trim().to_owned(),
        })
    }
}

/// A container's cgroup in the guest.
pub struct Cgroup<'a> {
    guest: &'a Guest,
    path: String,
}

impl Cgroup<'_> {
    /// One of its files, trimmed. The pod's are under `../`.
    pub fn read(&self, file: &str) -> Result<String> {
        Ok(self
            .guest
            .run(&format!("cat '{}/{file}'", self.path))?
            .trim()
            .to_owned())
    }

    /// Waits until one of its files says `value`.
    pub fn wait_for(&self, file: &str, value: &str) -> Result<()> {
        wait_for(
            &format!("{file} to be {value}"),
            Duration::from_secs(60),
            || {
                let present = self.read(file)?;
                ensure!(present == value, "it is {present:?}");
                Ok(())
            },
        )
    }
}
