//! Finding the kubelet's settings.

use std::path::{Path, PathBuf};

use kube::Client;
use numaloom_daemon::cluster::ask;
use numaloom_daemon::describe;
use numaloom_kubelet::{
    CheckpointedPolicies, KubeletSettings, checkpointed_policies, find_kubelet_args,
};

use crate::Options;

/// Reads the kubelet's files. It remembers the kubelet's command line, since a kubelet that restarts has none.
#[derive(Clone, Debug, Default)]
pub(super) struct KubeletFiles {
    args: Option<Vec<String>>,
}

impl KubeletFiles {
    pub(super) fn settings(&mut self, options: &Options) -> Result<KubeletSettings, String> {
        // A simulated machine has nothing to do with a kubelet that happens to run here.
        if options.machine.is_none() {
            self.args = find_kubelet_args(&options.root)
                .map_err(|error| describe(&error))?
                .or(self.args.take());
        }
        let (root, dir) = kubelet_dir(options);
        let usual_file = options.kubelet_dir.join("config.yaml");
        let loaded = match &self.args {
            Some(args) => KubeletSettings::load(&options.root, args),
            None if dir.join("config.yaml").exists() => {
                KubeletSettings::load(root, &[format!("--config={}", usual_file.display())])
            }
            None if options.enforce => {
                return Err(format!(
                    "no kubelet process is in {:?}, and there is no {usual_file:?}; \
                     where the kubelet is built into another program, as in k3s, set kubelet.source to configz",
                    options.root.join("proc")
                ));
            }
            None => Ok(KubeletSettings::default()),
        };
        loaded.map_err(|error| describe(&error))
    }
}

pub(super) fn checkpoints(options: &Options) -> Result<CheckpointedPolicies, String> {
    checkpointed_policies(&kubelet_dir(options).1).map_err(|error| describe(&error))
}

/// The root that has the kubelet's folder, and the folder in it. A root may be a snapshot with only `sys/`.
fn kubelet_dir(options: &Options) -> (&Path, PathBuf) {
    let on_host = options.on_host(&options.kubelet_dir);
    if on_host.is_dir() {
        (&options.root, on_host)
    } else {
        (Path::new("/"), options.kubelet_dir.clone())
    }
}

pub(super) async fn configz(client: &Client, node_name: &str) -> Result<KubeletSettings, String> {
    let path = format!("/api/v1/nodes/{node_name}/proxy/configz");
    let request = http::Request::get(&path)
        .body(Vec::new())
        .map_err(|error| describe(&error))?;
    let body = ask(client.request_text(request))
        .await
        .map_err(|error| format!("cannot get {path}: {}", describe(&error)))?;
    KubeletSettings::from_configz(body.as_bytes()).map_err(|error| describe(&error))
}
