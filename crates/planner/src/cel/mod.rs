//! CEL as Kubernetes runs it on a device.
//!
//! The `cel` crate parses. Evaluation is ours, since that crate's cannot be given a cost limit.

mod check;
mod eval;
mod functions;
mod operators;
mod parse;
#[cfg(test)]
mod tests;
mod text;
mod value;

pub(crate) use value::{Map, Value};

/// Kubernetes' limit on the length of an expression.
const MAX_BYTES: usize = 10 * 1024;
/// Brackets inside brackets.
const MAX_NESTING: usize = 32;
/// Brackets and chained operators together. It bounds every recursion over an expression.
const MAX_DEPTH: usize = 128;
/// Kubernetes' limit for one evaluation. A unit here is a step, a list item or ten bytes: near its own, but not equal.
const MAX_COST: u64 = 1_000_000;

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    /// It fails in Kubernetes too. `&&` and `||` absorb this kind alone.
    #[error("{0}")]
    Failed(String),
    #[error("it costs more than the limit of {MAX_COST}")]
    TooCostly,
    /// Kubernetes could tell, and we cannot.
    #[error("the planner does not evaluate {0}")]
    Unsupported(String),
    /// It read a [`Value::Withheld`].
    #[error("it depends on a value that was withheld")]
    Withheld,
}

type Evaluated<T = Value> = Result<T, Fault>;

fn failed<T>(problem: impl Into<String>) -> Evaluated<T> {
    Err(Fault::Failed(problem.into()))
}

/// A checked expression.
#[derive(Debug)]
pub(crate) struct Program {
    expr: eval::Expr,
    /// What is wrong with a literal that can never parse. Kubernetes compiles one, and fails when it gets there.
    pub(crate) bad_literal: Option<String>,
}

impl Program {
    /// An expression that must give a boolean.
    pub(crate) fn selector(text: &str) -> Result<Self, String> {
        match check::lower(&parse::parse(text)?)? {
            (program, check::Kind::Bool | check::Kind::Any) => Ok(program),
            (_, kind) => Err(format!("a selector must give true or false, not {kind}")),
        }
    }

    /// An expression that may give anything.
    pub(crate) fn any(text: &str) -> Result<Self, String> {
        Ok(check::lower(&parse::parse(text)?)?.0)
    }

    /// The value for this `device`, and what it cost.
    pub(crate) fn run(&self, device: Value) -> (Evaluated, u64) {
        let mut machine = eval::Machine::new(device);
        (machine.eval(&self.expr), machine.meter.0)
    }
}

/// What has been spent on one evaluation.
#[derive(Default)]
struct Meter(u64);

impl Meter {
    fn spend(&mut self, units: usize) -> Evaluated<()> {
        self.0 = self.0.saturating_add(units as u64);
        if self.0 > MAX_COST {
            Err(Fault::TooCostly)
        } else {
            Ok(())
        }
    }

    fn spend_bytes(&mut self, bytes: usize) -> Evaluated<()> {
        self.spend(bytes / 10)
    }
}
