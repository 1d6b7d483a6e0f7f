//! The library, through its public interface.

// Helpers outside `#[test]` functions may fail the test too.
#![allow(clippy::unwrap_used)]

mod emulated;
mod errors;
mod fixtures;
mod footprint;
mod properties;
mod statuses;
mod vectors;
mod walkthroughs;
