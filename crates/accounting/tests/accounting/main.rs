//! The library, through its public interface.
#![cfg(test)]

mod emulated;
mod errors;
mod fixtures;
mod footprint;
mod properties;
mod statuses;
mod vectors;
mod walkthroughs;
