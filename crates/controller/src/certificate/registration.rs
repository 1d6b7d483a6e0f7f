//! How the MutatingWebhookConfiguration tells the API server to reach us.

use http::Uri;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration as Configuration;
use serde_json::{Value, json};

use super::material::Material;

/// The host of an `https` URL.
pub(crate) fn host_of(url: &str) -> Option<String> {
    let url: Uri = url.parse().ok()?;
    let host = url.host()?.trim_matches(['[', ']']);
    (url.scheme_str() == Some("https") && !host.is_empty()).then(|| host.to_owned())
}

/// The name that the API server expects in our certificate.
pub(super) fn host(configuration: &Configuration) -> Option<String> {
    let client = &configuration.webhooks.as_ref()?.first()?.client_config;
    match &client.service {
        Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        None => host_of(client.url.as_ref()?),
    }
}

pub(super) fn trusts(configuration: &Configuration, material: &Material) -> bool {
    configuration.webhooks.iter().flatten().all(|webhook| {
        let bundle = webhook.client_config.ca_bundle.as_ref();
        material.is_trusted_by(bundle.map_or(&[], |bundle| &bundle.0))
    })
}

/// The strategic merge patch that gives each webhook `bundle` and `url`, if any lacks them.
pub(super) fn patch(
    configuration: &Configuration,
    bundle: Option<&[u8]>,
    url: Option<&str>,
) -> Option<Value> {
    let bundle = bundle.map(|bundle| ByteString(bundle.to_vec()));
    let mut webhooks = Vec::new();
    for webhook in configuration.webhooks.iter().flatten() {
        let (present, mut wanted) = (&webhook.client_config, Value::Null);
        if bundle.is_some() && present.ca_bundle != bundle {
            wanted["caBundle"] = json!(bundle);
        }
        if url.is_some() && present.url.as_deref() != url {
            (wanted["url"], wanted["service"]) = (json!(url), Value::Null);
        }
        if !wanted.is_null() {
            webhooks.push(json!({"name": webhook.name, "clientConfig": wanted}));
        }
    }
    let metadata = json!({"resourceVersion": configuration.metadata.resource_version});
    (!webhooks.is_empty()).then(|| json!({"metadata": metadata, "webhooks": webhooks}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_https_url_has_a_host() {
        assert_eq!(host_of("https://[::1]:9443/x").as_deref(), Some("::1"));
        assert_eq!(
            host_of("https://dev.example").as_deref(),
            Some("dev.example")
        );
        for wrong in ["http://127.0.0.1", "127.0.0.1:9443", "https://", ""] {
            assert_eq!(host_of(wrong), None, "{wrong}");
        }
    }
}
