//! NRI's protobuf messages, cut down to what a resource plugin needs.
//!
//! Decoding skips the fields that are not declared, so labels, annotations, mounts and environments
//! cost no memory. NRI's `OptionalInt64` and its kin have the layout of protobuf's wrapper types,
//! which prost maps to plain numbers: hence `message` on fields such as `Option<i64>`.

pub(crate) mod adjust;
pub(crate) mod calls;
pub(crate) mod objects;
pub(crate) mod resources;
