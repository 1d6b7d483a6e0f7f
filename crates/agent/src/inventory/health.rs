//! What is known of each GPU's health.

/// Whether a GPU can be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum GpuHealth {
    Healthy,
    Unhealthy {
        reason: String,
    },
    /// Nothing that could tell is answering.
    Unknown,
}
