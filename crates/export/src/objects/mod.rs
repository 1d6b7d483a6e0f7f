//! A topology in each scheduler's format.

mod node_resource_topology;
mod numatopology;

use std::fmt;

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use crate::Topology;

/// A kind of object that schedulers read. It prints as its Kubernetes kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Format {
    /// Volcano's `nodeinfo.volcano.sh/v1alpha1`.
    Numatopology,
    /// `topology.node.k8s.io/v1alpha2`, which the scheduler-plugins project reads.
    NodeResourceTopology,
}

impl Format {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Numatopology => "Numatopology",
            Self::NodeResourceTopology => "NodeResourceTopology",
        }
    }

    pub(crate) fn resource(self) -> ApiResource {
        let (group, version, plural) = match self {
            Self::Numatopology => ("nodeinfo.volcano.sh", "v1alpha1", "numatopologies"),
            Self::NodeResourceTopology => {
                ("topology.node.k8s.io", "v1alpha2", "noderesourcetopologies")
            }
        };
        let kind = GroupVersionKind::gvk(group, version, self.kind());
        ApiResource::from_gvk_with_plural(&kind, plural)
    }

    /// The object, but for its type and its metadata.
    pub(crate) fn body(self, topology: &Topology) -> Value {
        match self {
            Self::Numatopology => numatopology::body(topology),
            Self::NodeResourceTopology => node_resource_topology::body(topology),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.kind())
    }
}

impl Topology {
    /// The object as it is published, but for its owner.
    pub fn object(&self, format: Format) -> Value {
        let mut object = format.body(self);
        object["apiVersion"] = format.resource().api_version.into();
        object["kind"] = format.kind().into();
        object["metadata"] = json!({"name": self.node_name});
        object
    }
}
