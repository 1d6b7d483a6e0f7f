//! One Kubernetes object of any kind.

use std::collections::BTreeSet;
use std::fmt;

use k8s_openapi::Resource;
use serde::de::DeserializeOwned;

use crate::tree::{Node, Value};
use crate::{Error, Origin, typed};

/// An object as it was written, not yet checked against a type. It prints as its kind and name: `Pod "web"`.
#[derive(Clone, Debug)]
pub struct Object {
    origin: Origin,
    root: Node,
}

impl Object {
    pub(crate) fn new(origin: Origin, root: Node) -> Self {
        Self { origin, root }
    }

    /// Where it begins.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Its API group, which is empty for Pods and Nodes.
    pub fn group(&self) -> &str {
        let parts = self.text(&["apiVersion"]).and_then(|it| it.split_once('/'));
        parts.map_or("", |(group, _)| group)
    }

    /// Its kind.
    pub fn kind(&self) -> &str {
        self.text(&["kind"]).unwrap_or_default()
    }

    /// Its name, or else its `generateName`, or else nothing.
    pub fn name(&self) -> &str {
        (self.text(&["metadata", "name"]))
            .or_else(|| self.text(&["metadata", "generateName"]))
            .unwrap_or_default()
    }

    /// Its namespace, if it names one.
    pub fn namespace(&self) -> Option<&str> {
        self.text(&["metadata", "namespace"])
    }

    /// Whether it has the group and kind of `K`. A version that cannot be read is then an error of [`Self::parse`].
    pub fn is<K: Resource>(&self) -> bool {
        self.kind() == K::KIND && self.group() == K::GROUP
    }

    /// Reads it as a `T`. Every k8s-openapi `Quantity` in the result is well formed, and not negative.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.parse_node(&self.root, "")
    }

    /// Reads one field, such as `spec.tasks[1].template`, as [`Self::parse`] does. `None` where it is absent.
    pub fn parse_at<T: DeserializeOwned>(&self, field: &str) -> Result<Option<T>, Error> {
        (self.field(field))
            .map(|node| self.parse_node(node, field))
            .transpose()
    }

    /// Whether it has a field.
    pub fn has(&self, field: &str) -> bool {
        self.field(field).is_some()
    }

    /// The keys of a field that is a map, each once.
    pub fn keys(&self, field: &str) -> Vec<&str> {
        let entries = self.field(field).into_iter().flat_map(Node::entries);
        Vec::from_iter(BTreeSet::from_iter(entries.map(|(key, _)| key.as_str())))
    }

    /// The number of items in a field that is a list, and otherwise 0.
    pub fn length(&self, field: &str) -> usize {
        match self.field(field).map(|node| &node.value) {
            Some(Value::List(items)) => items.len(),
            _ => 0,
        }
    }

    /// Whether something in its `spec` looks like the template of a pod, whatever its kind.
    pub fn has_pod_template(&self) -> bool {
        self.root.get("spec").is_some_and(holds_pod_template)
    }

    /// An error about this object, for a problem that its reader has found.
    pub fn error(&self, problem: impl fmt::Display) -> Error {
        Error::at(self.origin.clone(), format_args!("{self}: {problem}"))
    }

    /// The same for one field. The line is that of the field, or of the nearest thing around it that was written.
    pub fn error_at(&self, field: &str, problem: impl fmt::Display) -> Error {
        let (nearest, _) = self.root.follow(field);
        let origin = self.origin.at(nearest.line);
        Error::at(origin, format_args!("{self}: {field}: {problem}"))
    }

    fn field(&self, field: &str) -> Option<&Node> {
        let (node, rest) = self.root.follow(field);
        rest.is_empty().then_some(node)
    }

    fn text(&self, path: &[&str]) -> Option<&str> {
        self.root.at(path)?.text().filter(|text| !text.is_empty())
    }

    fn parse_node<T: DeserializeOwned>(&self, node: &Node, field: &str) -> Result<T, Error> {
        typed::read(node, field).map_err(|fault| {
            let origin = self.origin.at(fault.line);
            Error::at(origin, format_args!("{self}: {}", fault.problem))
        })
    }
}

fn holds_pod_template(node: &Node) -> bool {
    let containers = node.at(&["spec", "containers"]).map(|it| &it.value);
    match &node.value {
        _ if matches!(containers, Some(Value::List(_))) => true,
        Value::List(items) => items.iter().any(holds_pod_template),
        _ => (node.entries().iter()).any(|(_, child)| holds_pod_template(child)),
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kind = self.kind().escape_debug();
        match self.name() {
            "" => write!(formatter, "{kind} with no name"),
            name => write!(formatter, "{kind} {name:?}"),
        }
    }
}
