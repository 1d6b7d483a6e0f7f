//! What numaloom's two daemons, the agent and the controller, both need. It knows nothing of devices or claims.

pub mod cluster;
pub mod condition;
pub mod custom;
mod error;
pub mod event;
pub mod http;
mod readiness;
pub mod settings;

pub use error::{StartError, describe};
pub use readiness::Readiness;
