//! An agent on this machine, for a simulated node. It always runs with `--no-enforce`.

use std::path::Path;

use anyhow::Result;

use crate::Daemon;

/// The role of a [`SimulatedAgent`].
pub struct Agent;

/// An agent, whose folder has `kubelet`, `cdi` and `state`.
pub type SimulatedAgent = Daemon<Agent>;

impl SimulatedAgent {
    /// An agent that has not been started. It needs `--machine` or `--root` as well.
    pub fn new(binary: &Path, kubeconfig: &Path, node_name: &str) -> Result<Self> {
        let mut agent = Self::of(Agent, binary, &["agent", "--no-enforce"], kubeconfig)?;
        agent.flag("--node-name", node_name);
        for name in ["kubelet", "cdi", "state"] {
            agent.flag(&format!("--{name}-dir"), agent.path(name));
        }
        Ok(agent)
    }
}
