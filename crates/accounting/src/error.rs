//! What went wrong, in which field of which object.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{ParseQuantityError, Quantity, Unresolved};

/// A fault in the input, or a pod that must be refused.
///
/// It prints as `pod ns/x: spec.containers[0].resources.limits[memory]: what is wrong`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{object}: {field}: {kind}")]
pub struct Error {
    object: String,
    field: String,
    kind: Box<ErrorKind>,
}

impl Error {
    /// The object at fault, such as `pod ns/x`.
    pub fn object(&self) -> &str {
        &self.object
    }

    /// The path to the field at fault.
    pub fn field(&self) -> &str {
        &self.field
    }

    /// What is wrong with it.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }
}

/// What is wrong with a field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// It is not a quantity.
    #[error(transparent)]
    BadQuantity(ParseQuantityError),
    /// It is below zero.
    #[error("{0} is negative; write an amount of 0 or more")]
    Negative(Quantity),
    /// It, or a sum that it is part of, does not fit the signed 64 bits that Kubernetes counts in.
    #[error("the amount overflows the 64 bits that Kubernetes counts in; ask for less")]
    Overflow,
    /// It does not have the shape that the API gives it.
    #[error("{0}")]
    Malformed(String),
    /// What a claim costs cannot be told.
    #[error(transparent)]
    Unresolved(Unresolved),
    /// A value in the pod-level `spec.resources` cannot hold the containers and their claims.
    #[error(
        "{set} is too small: with the claims, {needed} is needed; \
         raise it to at least {needed}, or remove spec.resources"
    )]
    #[non_exhaustive]
    PodLevelTooSmall {
        /// The value that the pod has.
        set: Quantity,
        /// The least that would serve.
        needed: Quantity,
    },
    /// A resize would cut into what was added for the claims.
    #[error(
        "{requested} is less than the {charged} that the pod's claims take, and a resize does not \
         shrink a claim; ask for at least {charged}, or make a new pod with a smaller claim"
    )]
    #[non_exhaustive]
    ChargeRemoved {
        /// The request after the resize.
        requested: Quantity,
        /// The least that it may be.
        charged: Quantity,
    },
}

/// An object, as errors name it.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    kind: &'static str,
    namespace: Option<&'a str>,
    name: &'a str,
}

impl<'a> Object<'a> {
    pub(crate) fn new(kind: &'static str, metadata: &'a ObjectMeta) -> Self {
        // At admission, a controller's pod has only the prefix of its name.
        let names = [&metadata.name, &metadata.generate_name];
        let name = names.into_iter().flatten().find(|name| !name.is_empty());
        Self {
            kind,
            namespace: metadata.namespace.as_deref().filter(|it| !it.is_empty()),
            name: name.map_or("(unnamed)", String::as_str),
        }
    }

    pub(crate) fn named(kind: &'static str, name: &'a str) -> Self {
        Self {
            kind,
            namespace: None,
            name,
        }
    }

    pub(crate) fn error(self, field: impl fmt::Display, kind: ErrorKind) -> Error {
        Error {
            object: self.to_string(),
            field: field.to_string(),
            kind: Box::new(kind),
        }
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}
