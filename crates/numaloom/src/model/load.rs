//! Hands objects to the planner, and adds those that they imply.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::resource::v1::{
    CELDeviceSelector, DeviceClass, DeviceClassSpec, DeviceSelector, DeviceTaintRule,
    ResourceClaim, ResourceClaimTemplate, ResourceSlice,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use numaloom_api::DRIVER;
use numaloom_api::has_ended;
use numaloom_crds::{GpuClassParameters, GpuRequirements};
use numaloom_manifests::{Manifests, Object};
use numaloom_planner::Builder;

use super::machines::Machines;
use super::turns::in_order;
use super::{Facts, Model, Sources, parse_in};
use crate::input::gpu_api;
use crate::input::requests::is_allocated;
use crate::input::wanted::wanted;
use crate::input::workloads::{node_name, pod_namespace};
use crate::output;
use crate::progress::Progress;

/// The chart makes a DeviceClass for each.
const DEVICE_KINDS: [&str; 5] = ["numa", "isolated", "efficiency", "gpu", "mig"];

impl<'a> Model<'a> {
    pub(crate) fn load(sources: Sources<'a>) -> Result<Self> {
        let _progress = Progress::of("Taking stock of the nodes");
        let mut loader = Loader {
            builder: Builder::default(),
            facts: Facts::default(),
            namespace: sources.namespace,
            slice_nodes: BTreeSet::new(),
            is_dump: sources.is_dump,
            slices_in_files: BTreeMap::new(),
        };
        // First, so that the input's replace them.
        for kind in DEVICE_KINDS.iter().filter(|_| sources.implies_classes) {
            loader.builder.add_class(&our_class(kind))?;
        }
        let layers = [(sources.stored, false), (sources.applied, true)];
        let layers = layers.map(|(it, is_new)| (it.map_or(&[][..], Manifests::objects), is_new));
        for (objects, is_new) in layers {
            // The controller never overwrites what it did not make, so what is written out comes last.
            let (ours, others): (Vec<_>, Vec<_>) =
                (objects.iter()).partition(|it| it.group() == numaloom_crds::GROUP);
            let objects = [ours, others].concat();
            in_order(
                &objects,
                |it| Plentiful::read(it, sources.namespace),
                |object, read| loader.add(object, read, is_new),
            )?;
        }
        loader.imply_nodes()?;
        for machines in sources.machines {
            loader.add_machines(machines)?;
        }
        loader.warn_of_leftovers();
        for (objects, is_new) in layers {
            let is_stored = |it: &&Object| it.has("spec.nodeName") || it.has("status.phase");
            let pods = Vec::from_iter(objects.iter().filter(|it| it.is::<Pod>()).filter(is_stored));
            in_order(
                &pods,
                |it| parse_in(it, sources.namespace),
                |object, pod| loader.add_pod(object, &pod, is_new),
            )?;
        }
        Ok(Self {
            cluster: loader.builder.build(),
            facts: loader.facts,
            sources,
        })
    }
}

/// The kinds of which a cluster has thousands, which are worth reading on several cores.
enum Plentiful {
    Node(Box<Node>),
    Slice(Box<ResourceSlice>),
    Claim(Box<ResourceClaim>),
}

impl Plentiful {
    fn read(object: &Object, namespace: &str) -> Result<Option<Self>> {
        Ok(if object.is::<Node>() {
            Some(Self::Node(object.parse()?))
        } else if object.is::<ResourceSlice>() {
            Some(Self::Slice(object.parse()?))
        } else if object.is::<ResourceClaim>() {
            Some(Self::Claim(Box::new(parse_in(object, namespace)?)))
        } else {
            None
        })
    }
}

struct Loader<'a> {
    builder: Builder,
    facts: Facts<'a>,
    namespace: &'a str,
    slice_nodes: BTreeSet<String>,
    is_dump: bool,
    /// The first for each node.
    slices_in_files: BTreeMap<String, &'a Object>,
}

impl<'a> Loader<'a> {
    fn add(&mut self, object: &'a Object, read: Option<Plentiful>, is_new: bool) -> Result<()> {
        let namespace = || object.namespace().unwrap_or(self.namespace);
        let key = || format!("{}/{}", namespace(), object.name());
        let refuse = |error| gpu_api::refusal(object, &error);
        // What a cluster has stored is taken as it is: its controller may not have made what an object stands for,
        // and one bad selector in it must not keep every pod from being explained.
        let is_written = is_new || !object.has("metadata.uid");
        self.builder.set_strict_literals(is_written);
        let added = if let Some(Plentiful::Node(node)) = read {
            self.facts.nodes.insert(object.name().to_owned());
            self.builder.add_node(&node)
        } else if let Some(Plentiful::Slice(slice)) = read {
            self.note(&slice);
            if let Some(node) = slice
                .spec
                .node_name
                .as_ref()
                .filter(|_| is_new || self.is_dump)
            {
                self.slices_in_files.entry(node.clone()).or_insert(object);
            }
            self.builder.add_slice(*slice)
        } else if let Some(Plentiful::Claim(claim)) = read {
            if is_allocated(&claim) {
                self.facts.allocated.insert(key(), object);
            } else if self.facts.allocated.contains_key(&key()) {
                // Applying a claim again does not free its devices.
                return Ok(());
            }
            self.builder.add_claim(&claim)
        } else if object.is::<ResourceClaimTemplate>() {
            (self.builder).add_template(&parse_in(object, self.namespace)?)
        } else if object.is::<DeviceClass>() {
            self.builder.add_class(&object.parse()?)
        } else if object.is::<DeviceTaintRule>() {
            self.builder.add_taint_rule(&object.parse()?);
            Ok(())
        } else if object.is::<GpuClassParameters>() && is_written {
            let class = numaloom_api::device_class(&gpu_api::parse(object)?).map_err(refuse)?;
            self.builder.add_class(&class)
        } else if object.is::<GpuRequirements>() {
            let mut requirements: GpuRequirements = gpu_api::parse(object)?;
            requirements.metadata.namespace = Some(namespace().to_owned());
            let template = is_written.then(|| numaloom_api::claim_template(&requirements));
            let template = template.transpose().map_err(refuse)?;
            self.facts.requirements.insert(key(), requirements);
            template.map_or(Ok(()), |it| self.builder.add_template(&it))
        } else {
            Ok(())
        };
        added.map_err(|error| object.error_at(&error.field, error.problem).into())
    }

    fn note(&mut self, slice: &ResourceSlice) {
        let Some(node) = slice.spec.node_name.clone() else {
            return;
        };
        if slice.spec.driver == DRIVER {
            self.facts.is_native |= numaloom_api::declares_costs(slice);
            let last = slice.spec.devices.iter().flatten().next_back();
            if last.is_some_and(|it| it.attributes.iter().any(|it| it.contains_key("simulated"))) {
                self.facts.simulated.insert(node.clone());
            }
        }
        self.slice_nodes.insert(node);
    }

    /// Slices stand for their nodes in input that has none. Beside Nodes, a slice without one is a leftover.
    fn imply_nodes(&mut self) -> Result<()> {
        if self.facts.nodes.is_empty() {
            for name in &self.slice_nodes {
                self.builder
                    .add_node(&super::machines::implied_node(name))?;
            }
            self.facts.nodes = HashSet::from_iter(self.slice_nodes.iter().cloned());
        }
        Ok(())
    }

    fn warn_of_leftovers(&self) {
        let slices = self.slices_in_files.iter();
        let mut left =
            slices.filter(|(node, _)| !node.is_empty() && !self.facts.nodes.contains(*node));
        let Some((node, slice)) = left.next() else {
            return;
        };
        let others = match left.count() {
            0 => String::new(),
            more => format!(
                "; so are the slices of {} more",
                crate::text::count(more, "node")
            ),
        };
        let problem = format_args!("skipped, since there is no Node {node:?}{others}");
        output::warning(&slice.error_at("spec.nodeName", problem).into());
    }

    fn add_machines(&mut self, machines: &Machines) -> Result<()> {
        let mut number = 0;
        for _ in 0..machines.count {
            let name = loop {
                let name = format!("{}-{number}", machines.name);
                number += 1;
                if self.facts.nodes.insert(name.clone()) {
                    break name;
                }
            };
            self.builder.add_node(&machines.node(&name))?;
            for slice in machines.slices(&name) {
                self.note(&slice);
                self.builder.add_slice(slice)?;
            }
        }
        Ok(())
    }

    /// A pod in a file that names a node is still to be placed there, if it has yet to get its devices.
    fn add_pod(&mut self, object: &'a Object, pod: &Pod, is_new: bool) -> Result<()> {
        let has_devices = || {
            wanted(pod).iter().all(|claim| {
                let key = format!("{}/{}", pod_namespace(pod), claim.name);
                claim.template.is_none() && self.facts.allocated.contains_key(&key)
            })
        };
        let is_there = |node| {
            !is_new
                || self.facts.nodes.contains(node) && (object.has("status.phase") || has_devices())
        };
        if has_ended(pod) || node_name(pod).is_some_and(is_there) {
            self.facts.settled.insert(std::ptr::from_ref(object).addr());
            let added = self.builder.add_pod(pod);
            added.map_err(|error| object.error_at(&error.field, error.problem))?;
        }
        Ok(())
    }
}

fn our_class(kind: &str) -> DeviceClass {
    let expression =
        format!(r#"device.driver == "{DRIVER}" && device.attributes["{DRIVER}"].kind == "{kind}""#);
    let cel = Some(CELDeviceSelector { expression });
    DeviceClass {
        metadata: ObjectMeta {
            name: Some(format!("{kind}.{DRIVER}")),
            ..ObjectMeta::default()
        },
        spec: Some(DeviceClassSpec {
            selectors: Some(vec![DeviceSelector { cel }]),
            ..DeviceClassSpec::default()
        }),
    }
}
