//! What every replica knows of the cluster, from watches. Pods are not among it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::resource::v1::{
    DeviceClass, DeviceClassSpec, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate,
    ResourceSlice,
};
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use numaloom_api::{
    AccountingSettings, ClaimSource, DRIVER, MODE_CONFIG_MAP, Mode, ModeRecord, ModeSetting,
    declares_costs,
};
use numaloom_crds::{GpuClassParameters, GpuRequirements};
use numaloom_daemon::custom;

use crate::cache::{Cache, Entry, Packed};
use crate::gpu::{Child, Kind, Parent};

#[derive(Default)]
pub(crate) struct Index {
    pub(crate) settings: AccountingSettings,
    pub(crate) claims: Cache<Packed<ResourceClaim>>,
    pub(crate) templates: Cache<Defined<ResourceClaimSpec>>,
    pub(crate) classes: Cache<Defined<DeviceClassSpec>>,
    /// These two stay empty while their definitions are missing, and nothing waits for them.
    pub(crate) requirements: Cache<Arc<Parent<GpuRequirements>>>,
    pub(crate) parameters: Cache<Arc<Parent<GpuClassParameters>>>,
    /// Ours only, by `pool/name`.
    pub(crate) slices: Cache<Slice>,
    pub(crate) records: Cache<Option<ModeRecord>>,
}

impl Index {
    /// Keeps it up to date, and tells `report` what holds up its first filling. It never returns.
    pub(crate) async fn follow(
        &self,
        client: &Client,
        report: impl Fn(String),
        on_claim: impl Fn(&Packed<ResourceClaim>),
    ) {
        let (ours, named) = (
            format!("spec.driver={DRIVER}"),
            format!("metadata.name={MODE_CONFIG_MAP}"),
        );
        let log = |record: &Option<ModeRecord>| {
            if let Some(ModeRecord { mode, reason, .. }) = record {
                tracing::info!(%mode, reason, "accounting");
            }
        };
        let client = || client.clone();
        tokio::join!(
            self.claims
                .follow(Api::all(client()), "", &report, on_claim),
            self.templates
                .follow(Api::all(client()), "", &report, |_| ()),
            self.classes.follow(Api::all(client()), "", &report, |_| ()),
            self.slices
                .follow(Api::all(client()), &ours, &report, |_| ()),
            (self.records).follow(Api::default_namespaced(client()), &named, &report, log),
            custom::watch(Api::all(client()), "", |event| self
                .requirements
                .apply(event, |_| ())),
            custom::watch(Api::all(client()), "", |event| self
                .parameters
                .apply(event, |_| ())),
        );
    }

    pub(crate) async fn until_complete(&self) {
        self.claims.until_complete().await;
        self.templates.until_complete().await;
        self.classes.until_complete().await;
        self.slices.until_complete().await;
        self.records.until_complete().await;
    }

    /// Completes once a [`ClaimSource`] may answer differently than it does at this call.
    pub(crate) fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let (mut claims, mut templates) = (self.claims.subscribe(), self.templates.subscribe());
        let mut classes = self.classes.subscribe();
        let (mut requirements, mut parameters) =
            (self.requirements.subscribe(), self.parameters.subscribe());
        async move {
            tokio::select! {
                _ = claims.changed() => {}
                _ = templates.changed() => {}
                _ = classes.changed() => {}
                _ = requirements.changed() => {}
                _ = parameters.changed() => {}
            }
        }
    }

    pub(crate) fn record(&self) -> Option<ModeRecord> {
        let records = self.records.read();
        records.all().find_map(|record| record.clone())
    }

    /// While in doubt it is emulated: a pod that is counted twice harms no node.
    pub(crate) fn mode(&self) -> Mode {
        match self.settings.mode {
            ModeSetting::Native => Mode::Native,
            ModeSetting::Emulated => Mode::Emulated,
            ModeSetting::Auto => self.record().map_or(Mode::Emulated, |record| record.mode),
        }
    }

    pub(crate) fn namespace<'a>(&'a self, name: &'a str) -> Namespace<'a> {
        Namespace { index: self, name }
    }
}

/// What the pods of one namespace can refer to.
pub(crate) struct Namespace<'a> {
    index: &'a Index,
    name: &'a str,
}

impl ClaimSource for Namespace<'_> {
    fn claim(&self, name: &str) -> Option<ResourceClaim> {
        let key = format!("{}/{name}", self.name);
        self.index.claims.read().get(&key).map(Packed::unpack)
    }

    fn template(&self, name: &str) -> Option<ResourceClaimSpec> {
        let key = format!("{}/{name}", self.name);
        let stored = self
            .index
            .templates
            .read()
            .get(&key)
            .map(|it| it.spec.unpack());
        stored.or_else(|| {
            self.index
                .requirements
                .read()
                .get(&key)?
                .object
                .child()
                .ok()?
                .spec?
                .spec
        })
    }

    fn class(&self, name: &str) -> Option<DeviceClassSpec> {
        let stored = self
            .index
            .classes
            .read()
            .get(name)
            .map(|it| it.spec.unpack());
        stored.or_else(|| {
            self.index
                .parameters
                .read()
                .get(name)?
                .object
                .child()
                .ok()?
                .spec
        })
    }
}

/// An allocated claim keeps only its results for our devices, and its users if there are any such.
impl Entry for Packed<ResourceClaim> {
    type Object = ResourceClaim;

    fn keep(mut claim: ResourceClaim) -> Self {
        claim.metadata = ObjectMeta {
            name: claim.metadata.name,
            namespace: claim.metadata.namespace,
            ..ObjectMeta::default()
        };
        let status = claim.status.get_or_insert_default();
        status.devices = None;
        let Some(allocation) = &mut status.allocation else {
            claim.spec = claim.spec.map(only_requests);
            return Self::new(&claim);
        };
        claim.spec = None;
        allocation.node_selector = None;
        let devices = allocation.devices.get_or_insert_default();
        devices.config = None;
        let results = devices.results.get_or_insert_default();
        results.retain(|result| result.driver == DRIVER);
        if results.is_empty() {
            status.reserved_for = None;
        }
        Self::new(&claim)
    }
}

/// A template or a DeviceClass.
#[derive(PartialEq)]
pub(crate) struct Defined<Spec> {
    pub(crate) spec: Packed<Spec>,
    pub(crate) child: Child,
}

impl Entry for Defined<ResourceClaimSpec> {
    type Object = ResourceClaimTemplate;

    fn keep(template: ResourceClaimTemplate) -> Self {
        let child = Child::of::<GpuRequirements>(&template);
        let spec = template.spec.and_then(|template| template.spec);
        let spec = Packed::new(&only_requests(spec.unwrap_or_default()));
        Self { spec, child }
    }
}

fn only_requests(mut spec: ResourceClaimSpec) -> ResourceClaimSpec {
    if let Some(devices) = &mut spec.devices {
        (devices.config, devices.constraints) = (None, None);
    }
    spec
}

impl Entry for Defined<DeviceClassSpec> {
    type Object = DeviceClass;

    fn keep(class: DeviceClass) -> Self {
        let child = Child::of::<GpuClassParameters>(&class);
        let spec = Packed::new(&DeviceClassSpec {
            selectors: class.spec.and_then(|spec| spec.selectors),
            ..DeviceClassSpec::default()
        });
        Self { spec, child }
    }
}

impl Entry for Option<ModeRecord> {
    type Object = ConfigMap;

    fn keep(map: ConfigMap) -> Self {
        ModeRecord::from_data(&map.data?)
    }
}

#[derive(PartialEq)]
pub(crate) struct Slice {
    pub(crate) node: String,
    pub(crate) declares_costs: bool,
    pub(crate) simulated: bool,
    /// With only what [`numaloom_api::declare_costs`] reads or writes.
    pub(crate) lean: Packed<ResourceSlice>,
}

impl Entry for Slice {
    type Object = ResourceSlice;

    fn key(slice: &ResourceSlice) -> String {
        format!("{}/{}", slice.spec.pool.name, slice.name_any())
    }

    fn keep(mut slice: ResourceSlice) -> Self {
        slice.metadata = ObjectMeta {
            name: slice.metadata.name,
            ..ObjectMeta::default()
        };
        let mut simulated = false;
        slice
            .spec
            .devices
            .get_or_insert_default()
            .retain_mut(|device| {
                let attributes = device.attributes.get_or_insert_default();
                simulated |= attributes.contains_key("simulated");
                attributes.retain(|name, _| name == "kind" || name == "productName");
                for (_, capacity) in device.capacity.iter_mut().flatten() {
                    capacity.request_policy = None;
                }
                attributes
                    .get("kind")
                    .and_then(|kind| kind.string.as_deref())
                    != Some("padding")
            });
        Self {
            node: slice.spec.node_name.clone().unwrap_or_default(),
            declares_costs: declares_costs(&slice),
            simulated,
            lean: Packed::new(&slice),
        }
    }
}
