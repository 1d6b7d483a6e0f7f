//! `numaloom controller`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use numaloom_controller::{Options, WebhookOptions};
use tracing_subscriber::filter::LevelFilter;

use crate::daemon;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The namespace of its Lease, Secret and ConfigMap [default: that of its credentials]
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,

    /// Serve /healthz, /readyz and /metrics on HOST:PORT or :PORT
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,

    /// The controller's settings, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Serve no admission webhook: no pod is charged for its claims, and none is evicted
    #[arg(long)]
    no_webhook: bool,

    /// Serve the webhook on HOST:PORT or :PORT
    #[arg(long, value_name = "ADDR", default_value_t = WebhookOptions::default().listen)]
    webhook_listen: String,

    /// Have the API server call this https URL in place of the Service: for running outside the cluster
    #[arg(long, value_name = "URL", conflicts_with = "no_webhook")]
    webhook_url: Option<String>,

    /// The name of the MutatingWebhookConfiguration
    #[arg(long, value_name = "NAME", default_value_t = WebhookOptions::default().configuration)]
    webhook_configuration: String,

    /// The name of the Secret that holds the webhook's certificate
    #[arg(long, value_name = "NAME", default_value_t = WebhookOptions::default().secret)]
    certificate_secret: String,

    /// Only read that Secret: cert-manager or the like fills it, and the caBundle
    #[arg(long, conflicts_with = "no_webhook")]
    external_certificate: bool,

    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let mut webhook = WebhookOptions::default();
    webhook.listen = args.webhook_listen;
    webhook.url = args.webhook_url;
    webhook.configuration = args.webhook_configuration;
    webhook.secret = args.certificate_secret;
    webhook.external_certificate = args.external_certificate;

    let mut options = Options::default();
    options.kubeconfig = args.kubeconfig;
    options.namespace = args.namespace;
    options.listen = args.listen;
    options.config = args.config;
    options.webhook = (!args.no_webhook).then_some(webhook);

    daemon::run(args.log_level, "stopping", async |shutdown| {
        numaloom_controller::run(options, shutdown).await
    })
}
