//! The reader, through its public interface.

#![cfg(test)]

mod files;
mod forms;
mod older_shapes;
mod refusals;

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::Pod;
use numaloom_manifests::{Error, Manifests};
use serde::de::DeserializeOwned;

const POD: &str = r#"apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: app
    resources:
      limits:
        cpu: "2"
        memory: "1000"
"#;

const POD_JSON: &str = r#"{
  "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"},
  "spec": {"containers": [{"name": "app", "resources": {"limits": {
    "cpu": "2",
    "memory": "1000"
  }}}]}
}
"#;

fn read(text: impl AsRef<[u8]>) -> Result<Manifests, Error> {
    let mut manifests = Manifests::default();
    manifests.add("in", text.as_ref())?;
    Ok(manifests)
}

#[track_caller]
fn all<K: Resource + DeserializeOwned>(text: impl AsRef<[u8]>) -> Vec<K> {
    let manifests = read(text).unwrap();
    let objects = manifests.all::<K>().unwrap();
    objects.into_iter().map(|(_, typed)| typed).collect()
}

/// Why the pods of a text cannot be read.
#[track_caller]
fn refusal(text: impl AsRef<[u8]>) -> String {
    let pods = read(text).and_then(|manifests| Ok(manifests.all::<Pod>()?.len()));
    pods.unwrap_err().to_string()
}
