//! A pod's quality-of-service class.

use std::fmt;

use crate::resources::{CPU, MEMORY, nonzero};
use crate::spec::{Requirements, Spec};

/// A pod's class. It prints and serializes as in `status.qosClass`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum QosClass {
    /// CPU and memory are limited to what is requested, throughout.
    Guaranteed,
    /// Neither of the others.
    Burstable,
    /// No CPU or memory is requested or limited.
    BestEffort,
}

impl QosClass {
    pub(super) fn of(spec: &Spec<'_>) -> Self {
        let deciding: Vec<&Requirements> = if spec.pod_level.is_empty() {
            spec.containers.iter().map(|it| &it.resources).collect()
        } else {
            vec![&spec.pod_level]
        };
        let mut pairs = deciding.iter().flat_map(|it| {
            [CPU, MEMORY].map(|name| (nonzero(&it.requests, name), nonzero(&it.limits, name)))
        });
        if pairs.clone().all(|pair| pair == (None, None)) {
            Self::BestEffort
        } else if pairs.all(|(request, limit)| limit.is_some() && request == limit) {
            Self::Guaranteed
        } else {
            Self::Burstable
        }
    }
}

impl fmt::Display for QosClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Guaranteed => "Guaranteed",
            Self::Burstable => "Burstable",
            Self::BestEffort => "BestEffort",
        })
    }
}
