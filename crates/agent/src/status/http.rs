//! What the agent's `/readyz` and `/metrics` say.

use std::fmt;

use numaloom_daemon::http::Health;
pub(super) use numaloom_daemon::http::serve;

use super::{Notice, metrics};
use crate::node::Node;

impl Health for Node {
    fn unmet(&self) -> Vec<String> {
        self.readiness.unmet()
    }

    fn remarks(&self) -> Vec<String> {
        let line = |notice: &Notice| format!("{}: {}", notice.reason, notice.message);
        self.notices.current().iter().map(line).collect()
    }

    fn metrics(&self) -> Result<String, fmt::Error> {
        metrics::render(self)
    }
}
