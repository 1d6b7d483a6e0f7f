//! `--kubeconfig`, `--context` and `-n`, which say what cluster a command reads, as they do for kubectl.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

#[derive(Debug, clap::Args)]
pub(crate) struct ClusterArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The namespace [default: that of the context]
    #[arg(short = 'n', long, value_name = "NAME")]
    pub(crate) namespace: Option<String>,
}

impl ClusterArgs {
    /// A client whose default namespace is the one that was asked for.
    pub(crate) async fn connect(&self) -> Result<Client> {
        let mut config = self.config().await.context("cannot load the kubeconfig")?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        let url = config.cluster_url.clone();
        (Client::try_from(config).map_err(briefly))
            .with_context(|| format!("cannot set up the connection to {url}"))
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let kubeconfig = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Kubeconfig::read_from(path),
            (None, Some(_)) => Kubeconfig::read(),
            (None, None) => return Config::infer().await.map_err(briefly),
        };
        (Config::from_custom_kubeconfig(kubeconfig.map_err(briefly)?, &options).await)
            .map_err(briefly)
    }
}

/// kube's messages quote their sources, so their chain would say everything twice.
fn briefly(error: impl std::error::Error) -> anyhow::Error {
    anyhow!("{error}")
}
