//! Reads objects from a cluster. It sends nothing but GETs.
//!
//! The answers go through the reader of files, so that those of an older cluster are understood in the same way.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use k8s_openapi::api::resource::v1::{
    DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice,
};
use kube::api::{GetParams, ListParams};
use kube::core::{ListMeta, Request};
use kube::{Client, Resource};
use numaloom_crds::GpuRequirements;
use numaloom_manifests::Manifests;
use serde::Deserialize;
use tokio::runtime::Runtime;

use super::requests::{allocated_devices, is_allocated};
use super::wanted::wanted;
use super::workloads::{node_name, pod_name};
use crate::cluster_args::ClusterArgs;
use crate::output;
use crate::progress::Progress;

const DEADLINE: Duration = Duration::from_secs(30);
/// As kubectl's.
const PAGE_SIZE: u32 = 500;
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const FORBIDDEN: u16 = 403;
const NOT_FOUND: u16 = 404;

/// A cluster, and what has been read from it.
pub(crate) struct Live {
    runtime: Runtime,
    client: Client,
    pub(crate) manifests: Manifests,
}

impl Live {
    pub(crate) fn connect(cluster: &ClusterArgs) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.context("cannot start the async runtime")?;
        let client = runtime.block_on(cluster.connect())?;
        check_name(client.default_namespace(), "namespace")?;
        Ok(Self {
            runtime,
            client,
            manifests: Manifests::default(),
        })
    }

    /// Connects, and gets the pod that a user has named.
    pub(crate) fn with_pod(cluster: &ClusterArgs, pod: &str) -> Result<(Self, Pod)> {
        let fetch = || {
            let name = without_kind(pod);
            check_name(name, "pod")?;
            let mut live = Self::connect(cluster)?;
            live.get::<Pod>(Some(&live.namespace()), name)?;
            let (_, pod) = (live.manifests.all()?.pop()).context("the answer is not a pod")?;
            Ok((live, pod))
        };
        if pod == "-" || Path::new(pod).exists() {
            return fetch()
                .with_context(|| format!("{pod} was taken for a pod; to read it, use -f"));
        }
        fetch()
    }

    /// That of `-n`, or else of the context.
    pub(crate) fn namespace(&self) -> String {
        self.client.default_namespace().to_owned()
    }

    /// The objects that say what a pod's claims take.
    pub(crate) fn add_claims_of(&mut self, pod: &Pod) -> Result<()> {
        let namespace = pod.metadata.namespace.as_deref();
        let wanted = wanted(pod);
        for claim in &wanted {
            tolerate(match claim.template {
                Some(name) => self.get::<ResourceClaimTemplate>(namespace, name),
                None => self.get::<ResourceClaim>(namespace, claim.name),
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
            tolerate(match node_name(pod) {
                Some(node) => self.slices_in_reach(&fields, node),
                None => self.list::<ResourceSlice>(None, &fields),
            });
        }
        if is_waiting {
            tolerate(self.list::<DeviceClass>(None, ""));
        }
        if let Some(node) = node_name(pod) {
            tolerate(self.get::<Node>(None, node));
        }
        Ok(())
    }

    pub(crate) fn add_warnings_about(&mut self, pod: &Pod) {
        let name = pod_name(pod);
        let fields = format!("type=Warning,involvedObject.kind=Pod,involvedObject.name={name}");
        tolerate(self.list::<Event>(pod.metadata.namespace.as_deref(), &fields));
    }

    /// All that decides where a pod fits.
    pub(crate) fn add_everything(&mut self) -> Result<()> {
        self.list::<Node>(None, "")?;
        self.list::<ResourceSlice>(None, "")?;
        self.list::<DeviceClass>(None, "")?;
        let unseen = "what other namespaces hold is taken for free";
        self.list_widely::<Pod>(NOT_ENDED, Some(unseen))?;
        self.list_widely::<ResourceClaim>("", Some(unseen))?;
        tolerate(self.list_widely::<ResourceClaimTemplate>("", None));
        tolerate(if_served(self.list_widely::<GpuRequirements>("", None)));
        tolerate(if_served(self.taint_rules()));
        Ok(())
    }

    /// The newest version that the cluster serves.
    fn taint_rules(&mut self) -> Result<()> {
        let mut listed = Ok(());
        for version in ["v1", "v1beta2", "v1alpha3"] {
            let path = format!("/apis/resource.k8s.io/{version}/devicetaintrules");
            listed = self.list_at(&path, "devicetaintrules", "");
            if code(&listed) != Some(NOT_FOUND) {
                break;
            }
        }
        listed
    }

    /// The node's own slices, and those that belong to no one node.
    fn slices_in_reach(&mut self, fields: &str, node: &str) -> Result<()> {
        self.list::<ResourceSlice>(None, &format!("{fields},spec.nodeName={node}"))?;
        self.list::<ResourceSlice>(None, &format!("{fields},spec.nodeName="))
    }

    /// In all namespaces, or else in the user's own, with a warning if that has a `consequence`.
    fn list_widely<K>(&mut self, fields: &str, consequence: Option<&str>) -> Result<()>
    where
        K: Resource<DynamicType = ()>,
    {
        let listed = self.list::<K>(None, fields);
        if code(&listed) != Some(FORBIDDEN) {
            return listed;
        }
        let (namespace, plural) = (self.namespace(), K::plural(&()));
        self.list::<K>(Some(&namespace), fields)?;
        if let Some(consequence) = consequence {
            output::warning(&anyhow!(
                "you may list {plural} only in {namespace}, so {consequence}"
            ));
        }
        Ok(())
    }

    fn list<K>(&mut self, namespace: Option<&str>, fields: &str) -> Result<()>
    where
        K: Resource<DynamicType = ()>,
    {
        self.list_at(&K::url_path(&(), namespace), &K::plural(&()), fields)
    }

    fn list_at(&mut self, path: &str, plural: &str, fields: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
        }

        let _progress = Progress::of(format!("Listing {plural}"));
        let mut page = ListParams::default().fields(fields).limit(PAGE_SIZE);
        loop {
            let answer = self.send(Request::new(path).list(&page)?);
            let answer = answer.with_context(|| format!("cannot list {plural}"))?;
            let Page { metadata } = serde_json::from_str(&answer)?;
            page.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    fn get<K>(&mut self, namespace: Option<&str>, name: &str) -> Result<()>
    where
        K: Resource<DynamicType = ()>,
    {
        let kind = K::kind(&());
        let _progress = Progress::of(format!("Getting a {kind}"));
        let request = Request::new(K::url_path(&(), namespace)).get(name, &GetParams::default())?;
        self.send(request).map(drop).with_context(|| {
            let namespace = namespace.map(|it| format!("{it}/")).unwrap_or_default();
            format!("cannot get the {kind} {namespace}{name}")
        })
    }

    /// Keeps the objects of the answer, and returns its text.
    fn send(&mut self, request: http::Request<Vec<u8>>) -> Result<String> {
        let path = request.uri().path().to_owned();
        let answer =
            async { tokio::time::timeout(DEADLINE, self.client.request_text(request)).await };
        let text = match self.runtime.block_on(answer) {
            Ok(Ok(text)) => text,
            Ok(Err(kube::Error::Api(status))) => bail!(Refused(status.code, status.message)),
            Ok(Err(error)) => {
                let cause = anyhow!(error).root_cause().to_string();
                bail!("no answer from the API server: {cause}")
            }
            Err(_) => bail!("the API server did not answer within {DEADLINE:?}"),
        };
        self.manifests.add(&path, text.as_bytes())?;
        Ok(text)
    }
}

/// An HTTP status, and what the API server says with it.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Refused(u16, String);

fn code(fetched: &Result<()>) -> Option<u16> {
    Some(fetched.as_ref().err()?.downcast_ref::<Refused>()?.0)
}

/// A kind that the cluster does not have has no objects.
fn if_served(fetched: Result<()>) -> Result<()> {
    match code(&fetched) {
        Some(NOT_FOUND) => Ok(()),
        _ => fetched,
    }
}

/// A user may be allowed to read only some things. The report does without the rest.
fn tolerate(fetched: Result<()>) {
    if let Err(error) = fetched {
        output::warning(&error);
    }
}

/// `web`, from what `kubectl get -o name` prints.
pub(crate) fn without_kind(pod: &str) -> &str {
    let bare = ["pod/", "pods/", "po/"].map(|kind| pod.strip_prefix(kind));
    bare.into_iter().flatten().next().unwrap_or(pod)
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
