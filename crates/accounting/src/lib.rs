//! Exact Kubernetes quantities.

mod quantity;

pub use quantity::{ParseQuantityError, Quantity};
