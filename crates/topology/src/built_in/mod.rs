//! Well-known servers, for planning, demos and tests.

mod builder;
mod layouts;
#[cfg(test)]
mod tests;

use crate::Machine;

type Layout = fn() -> Machine;

const MACHINES: [(&str, Layout); 7] = [
    ("aws-p4d", layouts::aws_p4d),
    ("azure-ndv4", layouts::azure_ndv4),
    ("dgx-2", layouts::dgx_2),
    ("dgx-a100", layouts::dgx_a100),
    ("dgx-h100", layouts::dgx_h100),
    ("gb200", layouts::gb200),
    ("two-socket", layouts::two_socket),
];

/// A name that no built-in machine has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no built-in machine is called {0:?}; choose one of {names}", names = MACHINES.map(|(name, _)| name).join(", "))]
pub struct UnknownMachine(String);

impl Machine {
    /// The built-in machine of this name, marked as [`simulated`](Self::simulated).
    pub fn built_in(name: &str) -> Result<Self, UnknownMachine> {
        let (name, layout) = MACHINES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .ok_or_else(|| UnknownMachine(name.to_owned()))?;
        Ok(Self {
            simulated: Some((*name).to_owned()),
            ..layout()
        })
    }

    /// The names that [`built_in`](Self::built_in) knows, sorted.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        MACHINES.iter().map(|(name, _)| *name)
    }
}
