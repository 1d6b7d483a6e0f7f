//! Input that an API server would refuse, by object and field.

use std::fmt::{self, Display};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use numaloom_accounting::Quantity;

/// An object that cannot be read. A pod that merely does not fit is no error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{object}: {field}: {problem}")]
#[non_exhaustive]
pub struct Error {
    /// Such as `ResourceClaim default/gpus`.
    pub object: String,
    /// Such as `spec.devices.requests[0].exactly.selectors[1].cel.expression`.
    pub field: String,
    /// What is wrong with it.
    pub problem: String,
}

impl From<numaloom_accounting::Error> for Error {
    fn from(error: numaloom_accounting::Error) -> Self {
        Self {
            object: error.object().to_owned(),
            field: error.field().to_owned(),
            problem: error.kind().to_string(),
        }
    }
}

/// The object that is being read.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    kind: &'static str,
    metadata: &'a ObjectMeta,
}

impl<'a> Object<'a> {
    pub(crate) fn new(kind: &'static str, metadata: &'a ObjectMeta) -> Self {
        Self { kind, metadata }
    }

    pub(crate) fn name(self) -> &'a str {
        let names = [&self.metadata.name, &self.metadata.generate_name];
        names.into_iter().flatten().next().map_or("", |it| it)
    }

    pub(crate) fn namespace(self) -> &'a str {
        given(&self.metadata.namespace).unwrap_or("default")
    }

    /// The name by which the object, or another in its namespace, is known.
    pub(crate) fn key_of(self, name: &str) -> String {
        format!("{}/{name}", self.namespace())
    }

    pub(crate) fn key(self) -> String {
        self.key_of(self.name())
    }

    pub(crate) fn error(self, field: impl Display, problem: impl Display) -> Error {
        Error {
            object: self.to_string(),
            field: field.to_string(),
            problem: problem.to_string(),
        }
    }

    /// Reads a quantity that is 0 or more.
    pub(crate) fn quantity(
        self,
        field: impl Display,
        text: &ApiQuantity,
    ) -> Result<Quantity, Error> {
        match Quantity::try_from(text) {
            Ok(quantity) if quantity >= Quantity::ZERO => Ok(quantity),
            Ok(quantity) => Err(self.error(field, format_args!("{quantity} is negative"))),
            Err(error) => Err(self.error(field, error)),
        }
    }
}

impl Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match given(&self.metadata.namespace) {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name()),
            None => write!(f, "{} {}", self.kind, self.name()),
        }
    }
}

/// Kubernetes reads an empty text as an absent one.
pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|it| !it.is_empty())
}
