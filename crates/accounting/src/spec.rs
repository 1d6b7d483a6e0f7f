//! The amounts in a pod's spec, read and checked once.

use std::fmt;

use k8s_openapi::api::core::v1::{Container, Pod, ResourceRequirements};

use crate::error::Object;
use crate::resources::{CPU, MEMORY, is_hugepages, raise_to};
use crate::{Error, Resources};

/// When in a pod's life a container runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContainerKind {
    /// An init container that ends before the next one starts.
    Init,
    /// An init container with `restartPolicy: Always`, which runs beside all later ones.
    Sidecar,
    /// One of `spec.containers`.
    Regular,
}

/// One of the two lists in `resources`.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Requests,
    Limits,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Requests => "requests",
            Self::Limits => "limits",
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Requirements {
    pub(crate) requests: Resources,
    pub(crate) limits: Resources,
}

impl Requirements {
    fn read(
        pod: Object<'_>,
        field: &str,
        from: Option<&ResourceRequirements>,
    ) -> Result<Self, Error> {
        let requests = from.and_then(|it| it.requests.as_ref());
        let limits = from.and_then(|it| it.limits.as_ref());
        Ok(Self {
            requests: pod.resources(format_args!("{field}.requests"), requests)?,
            limits: pod.resources(format_args!("{field}.limits"), limits)?,
        })
    }

    pub(crate) fn side(&self, side: Side) -> &Resources {
        match side {
            Side::Requests => &self.requests,
            Side::Limits => &self.limits,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }
}

#[derive(Clone)]
pub(crate) struct ContainerSpec<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: ContainerKind,
    /// The path to its `resources`.
    pub(crate) field: String,
    pub(crate) resources: Requirements,
}

#[derive(Clone)]
pub(crate) struct Spec<'a> {
    pub(crate) pod: Object<'a>,
    /// In the order of [`containers`].
    pub(crate) containers: Vec<ContainerSpec<'a>>,
    /// Only the resources that Kubernetes heeds in `spec.resources`.
    pub(crate) pod_level: Requirements,
    pub(crate) overhead: Resources,
}

impl<'a> Spec<'a> {
    pub(crate) fn read(pod: &'a Pod) -> Result<Self, Error> {
        let object = Object::new("pod", &pod.metadata);
        let spec = pod.spec.as_ref();
        let inits = spec.and_then(|it| it.init_containers.as_ref());
        let inits = inits.map_or(0, Vec::len);
        let containers = containers(pod).enumerate().map(|(index, container)| {
            let (kind, list, index) = match index.checked_sub(inits) {
                Some(index) => (ContainerKind::Regular, "containers", index),
                None if container.restart_policy.as_deref() == Some("Always") => {
                    (ContainerKind::Sidecar, "initContainers", index)
                }
                None => (ContainerKind::Init, "initContainers", index),
            };
            let field = format!("spec.{list}[{index}].resources");
            Ok(ContainerSpec {
                name: &container.name,
                kind,
                resources: Requirements::read(object, &field, container.resources.as_ref())?,
                field,
            })
        });
        let containers = containers.collect::<Result<_, Error>>()?;

        let pod_level = spec.and_then(|it| it.resources.as_ref());
        let mut pod_level = Requirements::read(object, "spec.resources", pod_level)?;
        for list in [&mut pod_level.requests, &mut pod_level.limits] {
            list.retain(|name, _| name == CPU || name == MEMORY || is_hugepages(name));
        }
        let overhead = spec.and_then(|it| it.overhead.as_ref());
        Ok(Self {
            pod: object,
            containers,
            pod_level,
            overhead: object.resources("spec.overhead", overhead)?,
        })
    }

    /// The most that the containers ask for at any one time.
    pub(crate) fn peak(&self, side: Side) -> Result<Resources, Error> {
        let mut lasting = Resources::new();
        let mut peak = Resources::new();
        for container in &self.containers {
            let field = format_args!("{}.{side}", container.field);
            let own = container.resources.side(side);
            if container.kind == ContainerKind::Init {
                let mut meanwhile = lasting.clone();
                self.pod.add(field, &mut meanwhile, own)?;
                raise_to(&mut peak, &meanwhile);
            } else {
                self.pod.add(field, &mut lasting, own)?;
            }
        }
        raise_to(&mut lasting, &peak);
        Ok(lasting)
    }

    /// Writes what differs from `pod` into it. An amount that is the same keeps its spelling.
    pub(crate) fn write_containers(&self, pod: &mut Pod) {
        let Some(spec) = &mut pod.spec else { return };
        let inits = spec.init_containers.iter_mut().flatten();
        for (to, from) in inits.chain(&mut spec.containers).zip(&self.containers) {
            write(&mut to.resources, &from.resources);
        }
    }
}

fn write(to: &mut Option<ResourceRequirements>, from: &Requirements) {
    if to.is_none() && from.is_empty() {
        return;
    }
    let to = to.get_or_insert_default();
    for (to, from) in [
        (&mut to.requests, &from.requests),
        (&mut to.limits, &from.limits),
    ] {
        if from.is_empty() {
            to.take_if(|list| !list.is_empty());
            continue;
        }
        let to = to.get_or_insert_default();
        to.retain(|name, text| from.get(name).copied() == (&*text).try_into().ok());
        for (name, &quantity) in from {
            to.entry(name.clone()).or_insert_with(|| quantity.into());
        }
    }
}

/// Init containers, then regular ones. Ephemeral containers have no resources.
pub(crate) fn containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| {
        let inits = spec.init_containers.iter().flatten();
        inits.chain(&spec.containers)
    })
}
