//! Fetches a pod, and the objects that say what its claims take.
//!
//! The answers go through the reader of files, so that those of an older cluster are understood in the same way.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::resource::v1::{
    DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice,
};
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use kube::{Client, Resource};
use numaloom_manifests::Manifests;

use super::inventory::node_name;
use super::requests::{allocated_devices, is_allocated};
use super::wanted::wanted;
use crate::cluster_args::ClusterArgs;
use crate::output;

const DEADLINE: Duration = Duration::from_secs(30);

pub(super) fn fetch(cluster: &ClusterArgs, pod: &str) -> Result<Manifests> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.context("cannot start the async runtime")?;
    let fetched = runtime.block_on(async {
        let name = (pod
            .strip_prefix("pod/")
            .or_else(|| pod.strip_prefix("pods/")))
        .unwrap_or(pod);
        check_name(name, "pod")?;
        let mut fetcher = Fetcher {
            client: cluster.connect().await?,
            manifests: Manifests::default(),
        };
        fetcher.pod_and_claims(name).await?;
        Ok(fetcher.manifests)
    });
    if pod == "-" || Path::new(pod).exists() {
        return fetched.with_context(|| format!("{pod} was taken for a pod; to read it, use -f"));
    }
    fetched
}

/// Names become part of a URL.
fn check_name(name: &str, of: &str) -> Result<()> {
    let is_plain = |it: char| it.is_ascii_alphanumeric();
    ensure!(
        name.starts_with(is_plain) && name.chars().all(|it| is_plain(it) || "-.".contains(it)),
        "{name:?} is not the name of a {of}"
    );
    Ok(())
}

struct Fetcher {
    client: Client,
    manifests: Manifests,
}

impl Fetcher {
    async fn pod_and_claims(&mut self, name: &str) -> Result<()> {
        let namespace = self.client.default_namespace().to_owned();
        check_name(&namespace, "namespace")?;
        let namespace = Some(namespace.as_str());
        self.get::<Pod>(namespace, name).await?;
        let (_, pod) = (self.manifests.all::<Pod>()?.pop()).context("the answer is not a pod")?;

        let wanted = wanted(&pod);
        for claim in &wanted {
            tolerate(match claim.template {
                Some(name) => self.get::<ResourceClaimTemplate>(namespace, name).await,
                None => self.get::<ResourceClaim>(namespace, claim.name).await,
            });
        }
        let claims = self.manifests.all::<ResourceClaim>()?;
        let is_waiting = claims.iter().filter(|(_, it)| is_allocated(it)).count() < wanted.len();
        let devices = claims
            .iter()
            .flat_map(|(_, claim)| allocated_devices(claim));
        let drivers: BTreeSet<String> = devices.map(|device| device.driver.clone()).collect();
        for driver in drivers {
            let fields = format!("spec.driver={driver}");
            tolerate(match node_name(&pod) {
                Some(node) => self.slices_in_reach(&fields, node).await,
                None => self.list::<ResourceSlice>(&fields).await,
            });
        }
        if is_waiting {
            tolerate(self.list::<DeviceClass>("").await);
        }
        if let Some(node) = node_name(&pod) {
            tolerate(self.get::<Node>(None, node).await);
        }
        Ok(())
    }

    /// The node's own slices, and those that belong to no one node.
    async fn slices_in_reach(&mut self, fields: &str, node: &str) -> Result<()> {
        self.list::<ResourceSlice>(&format!("{fields},spec.nodeName={node}"))
            .await?;
        self.list::<ResourceSlice>(&format!("{fields},spec.nodeName="))
            .await
    }

    async fn list<K: Resource<DynamicType = ()>>(&mut self, fields: &str) -> Result<()> {
        let request = Request::new(K::url_path(&(), None));
        let request = request.list(&ListParams::default().fields(fields))?;
        (self.send(request).await).with_context(|| format!("cannot list {}", K::plural(&())))
    }

    async fn get<K>(&mut self, namespace: Option<&str>, name: &str) -> Result<()>
    where
        K: Resource<DynamicType = ()>,
    {
        let request = Request::new(K::url_path(&(), namespace)).get(name, &GetParams::default())?;
        self.send(request).await.with_context(|| {
            let namespace = namespace.map(|it| format!("{it}/")).unwrap_or_default();
            format!("cannot get the {} {namespace}{name}", K::kind(&()))
        })
    }

    async fn send(&mut self, request: http::Request<Vec<u8>>) -> Result<()> {
        let path = request.uri().path().to_owned();
        match tokio::time::timeout(DEADLINE, self.client.request_text(request)).await {
            Ok(Ok(text)) => Ok(self.manifests.add(&path, text.as_bytes())?),
            Ok(Err(kube::Error::Api(status))) => bail!("{}", status.message),
            Ok(Err(error)) => {
                let cause = anyhow!(error).root_cause().to_string();
                bail!("no answer from the API server: {cause}")
            }
            Err(_) => bail!("the API server did not answer within {DEADLINE:?}"),
        }
    }
}

/// A user may be allowed to read only the pod. The report says what it then could not count.
fn tolerate(fetched: Result<()>) {
    if let Err(error) = fetched {
        output::warning(&error);
    }
}
