//! The planner, through its public interface.
#![cfg(test)]

mod allocation;
mod exhaustive;
mod fixtures;
mod input;
mod placing;
mod reasons;
mod scale;
mod vectors;
