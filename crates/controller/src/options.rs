//! Where the controller finds things, and its settings file.

use std::path::{Path, PathBuf};

use numaloom_api::AccountingSettings;
use numaloom_daemon::settings::{self, SettingsError};
use serde::Deserialize;

use crate::certificate::host_of;
use crate::error::Failure;

/// Where the controller finds things.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Without one, `KUBECONFIG`, `~/.kube/config` and the pod's service account are tried.
    pub kubeconfig: Option<PathBuf>,
    /// The namespace of its Lease, Secret and ConfigMap. Without one, that of its credentials.
    pub namespace: Option<String>,
    /// `HOST:PORT` or `:PORT` for health and metrics.
    pub listen: Option<String>,
    /// Its settings file.
    pub config: Option<PathBuf>,
    /// Without a webhook, no pod is charged or evicted.
    pub webhook: Option<WebhookOptions>,
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let mut names = Vec::from_iter(self.namespace.iter().map(|name| (name, "namespace")));
        if let Some(webhook) = &self.webhook {
            if let Some(url) = webhook.url.as_ref().filter(|url| host_of(url).is_none()) {
                return Err(Failure::Url(url.clone()));
            }
            names.push((&webhook.secret, "Secret"));
            names.push((&webhook.configuration, "MutatingWebhookConfiguration"));
        }
        // They go into field selectors and URLs as they are.
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let is_name =
            |name: &str| name.starts_with(char::is_alphanumeric) && name.chars().all(allowed);
        match names.into_iter().find(|(name, _)| !is_name(name)) {
            Some((name, kind)) => Err(Failure::Name(name.clone(), kind)),
            None => Ok(()),
        }
    }
}

/// How the admission webhook is served. The defaults fit a Helm release named `numaloom`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WebhookOptions {
    /// `HOST:PORT` or `:PORT`.
    pub listen: String,
    /// Where the API server reaches a controller outside the cluster. It replaces the configuration's service.
    pub url: Option<String>,
    /// The name of the MutatingWebhookConfiguration.
    pub configuration: String,
    /// The name of the Secret with the certificate.
    pub secret: String,
    /// Whether something else fills that Secret and the configuration's `caBundle`.
    pub external_certificate: bool,
}

impl Default for WebhookOptions {
    fn default() -> Self {
        Self {
            listen: ":9443".to_owned(),
            url: None,
            configuration: "numaloom".to_owned(),
            secret: "numaloom-webhook".to_owned(),
            external_certificate: false,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) accounting: AccountingSettings,
}

impl Settings {
    pub(crate) fn load(path: &Path) -> Result<Self, SettingsError> {
        settings::load(path, |bytes| {
            settings::typed("", settings::document(bytes)?.into())
        })
    }
}
