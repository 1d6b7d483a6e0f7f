//! Keeps a certificate that the API server trusts in the webhook's hands.
//!
//! Every replica runs this, so none waits for a leader before it can serve. Each write is conditional, and whoever
//! loses a race takes what the winner wrote.

mod material;
mod registration;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration as Configuration;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource};
use numaloom_daemon::cluster::{self, ApiError, Backoff, ask};
use numaloom_daemon::describe;
use rustls::pki_types::UnixTime;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::Controller;
use crate::options::WebhookOptions;
use crate::status::Need;
use material::{Material, Unusable};
pub(crate) use registration::host_of;

/// How often expiry is checked.
const PERIOD: Duration = Duration::from_secs(60 * 60);
/// Time for every API server to learn of a new authority before its certificate is shown.
const SETTLING: Duration = Duration::from_secs(5);

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is what the API client links"
)]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The certificate that new connections get.
#[derive(Debug, Default)]
pub(crate) struct Serving(watch::Sender<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("cannot {0}")]
    Api(&'static str, #[source] ApiError),
    #[error("there is no MutatingWebhookConfiguration {0}; install the chart, or add --no-webhook")]
    NotRegistered(String),
    #[error("the MutatingWebhookConfiguration {0} names no service or URL")]
    NoHost(String),
    #[error(
        "the MutatingWebhookConfiguration {0} does not have the Secret's ca.crt in its caBundle"
    )]
    NotTrusted(String),
    #[error("the Secret {0} has no usable certificate")]
    Unusable(String, #[source] Unusable),
    #[error("no certificate can be valid for the host {0:?}")]
    BadHost(String),
    #[error("cannot make a certificate")]
    Issue(#[from] rcgen::Error),
}

/// It never returns.
pub(crate) async fn run(controller: &Controller, options: &WebhookOptions, serving: &Serving) {
    let (client, touched) = (&controller.client, Notify::new());
    let mut keeper = Keeper {
        controller,
        options,
        serving,
        served: None,
    };
    let keep = async {
        loop {
            let mut backoff = Backoff::up_to(Duration::from_secs(5));
            let mut reported = None;
            while let Err(problem) = keeper.reconcile().await {
                let lost_a_race =
                    matches!(&problem, Problem::Api(_, error) if error.code() == Some(409));
                let text = describe(&problem);
                if !lost_a_race && reported.replace(text.clone()).as_ref() != Some(&text) {
                    match keeper.served {
                        Some(_) => tracing::warn!("keeping the present certificate: {text}"),
                        None => controller.readiness.wait_for(Need::Certificate, text),
                    }
                }
                backoff.pause().await;
            }
            let _ = timeout(PERIOD, touched.notified()).await;
        }
    };
    tokio::join!(
        keep,
        wake_on::<Secret>(
            Api::default_namespaced(client.clone()),
            &options.secret,
            &touched
        ),
        wake_on::<Configuration>(Api::all(client.clone()), &options.configuration, &touched),
    );
}

async fn wake_on<K>(api: Api<PartialObjectMeta<K>>, name: &str, touched: &Notify)
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    cluster::watch(api, &format!("metadata.name={name}"), |event| {
        if let Ok(Event::Apply(_) | Event::Delete(_) | Event::InitDone) = event {
            touched.notify_one();
        }
    })
    .await;
}

struct Keeper<'a> {
    controller: &'a Controller,
    options: &'a WebhookOptions,
    serving: &'a Serving,
    served: Option<Material>,
}

impl Keeper<'_> {
    async fn reconcile(&mut self) -> Result<(), Problem> {
        let (options, name) = (self.options, &self.options.configuration);
        let configurations = Api::<Configuration>::all(self.client());
        // Read before the Secret and written only if unchanged, so an older bundle never replaces a newer one.
        let mut configuration = ask(configurations.get_opt(name))
            .await
            .map_err(|error| Problem::Api("read the MutatingWebhookConfiguration", error))?
            .ok_or_else(|| Problem::NotRegistered(name.clone()))?;
        let material = self.material(&configuration).await?;

        let bundle = (!options.external_certificate).then_some(&material.authorities[..]);
        if let Some(patch) = registration::patch(&configuration, bundle, options.url.as_deref()) {
            let params = PatchParams::default();
            configuration = ask(configurations.patch(name, &params, &Patch::Strategic(patch)))
                .await
                .map_err(|error| Problem::Api("patch the MutatingWebhookConfiguration", error))?;
            tracing::info!("updated the MutatingWebhookConfiguration {name}");
        }
        if self.served.as_ref() == Some(&material) {
            return Ok(());
        }

        let key = (material.certified_key())
            .map_err(|problem| Problem::Unusable(options.secret.clone(), problem))?;
        if !registration::trusts(&configuration, &material) {
            return Err(Problem::NotTrusted(name.clone()));
        }
        if (self.served.as_ref()).is_some_and(|old| registration::trusts(&configuration, old)) {
            sleep(SETTLING).await;
        }
        self.serving.0.send_replace(Some(Arc::new(key)));
        self.served = Some(material);
        tracing::info!("serving the certificate in the Secret {}", options.secret);
        self.controller.metrics.certificate_loads.inc();
        self.controller.readiness.have(Need::Certificate);
        Ok(())
    }

    /// What the Secret holds, after renewing it if that is ours to do and is due.
    async fn material(&self, configuration: &Configuration) -> Result<Material, Problem> {
        let (options, name) = (self.options, &self.options.secret);
        let secrets = Api::<Secret>::default_namespaced(self.client());
        let secret = ask(secrets.get_opt(name))
            .await
            .map_err(|error| Problem::Api("read the Secret", error))?
            .unwrap_or_default();
        let material = Material::from_data(secret.data.unwrap_or_default());
        if options.external_certificate {
            return Ok(material);
        }
        let host = (options.url.as_deref())
            .map_or_else(|| registration::host(configuration), host_of)
            .ok_or_else(|| Problem::NoHost(options.configuration.clone()))?;
        if material.lasts(&host, UnixTime::now()) {
            return Ok(material);
        }

        let material = material.successor(&host, UnixTime::now())?;
        // Storing it would wake us to make another, without end.
        if !material.lasts(&host, UnixTime::now()) {
            return Err(Problem::BadHost(host));
        }
        let data = material.to_data();
        let patch = match secret.metadata.resource_version {
            Some(version) => {
                Patch::Merge(json!({"metadata": {"resourceVersion": version}, "data": data}))
            }
            // Unlike a POST, RBAC can hold this to one name. Each replica is a field manager of its own, so the
            // second to apply gets a conflict. The owner takes the Secret with it at uninstall.
            None => Patch::Apply(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name, "ownerReferences": configuration.owner_ref(&()).as_slice()},
                "type": "kubernetes.io/tls",
                "data": data,
            })),
        };
        ask(secrets.patch(name, &PatchParams::apply(&self.controller.identity), &patch))
            .await
            .map_err(|error| Problem::Api("write the Secret", error))?;
        tracing::info!(host, "made a new certificate");
        Ok(material)
    }

    fn client(&self) -> Client {
        self.controller.client.clone()
    }
}
