//! Conditions in an object's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

/// Far below the API server's limit, and more than anyone reads.
const MAX_MESSAGE_BYTES: usize = 2048;

/// What a condition says, without its time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    aspect: &'static str,
    /// `None` is `Unknown`.
    pub holds: Option<bool>,
    /// Why, as one word.
    pub reason: &'static str,
    /// Why, for people.
    pub message: String,
}

impl Finding {
    /// For the condition of the type `aspect`. A message that is too long is cut.
    pub fn new(
        aspect: &'static str,
        holds: Option<bool>,
        reason: &'static str,
        mut message: String,
    ) -> Self {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self {
            aspect,
            holds,
            reason,
            message,
        }
    }

    /// Puts it among `conditions`. The time moves only with the status, so saying the same again changes nothing.
    pub fn set(&self, conditions: &mut Vec<Condition>, generation: Option<i64>) {
        let status = match self.holds {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let place = conditions.iter().position(|it| it.type_ == self.aspect);
        let unchanged = place
            .map(|index| &conditions[index])
            .filter(|it| it.status == status);
        let condition = Condition {
            type_: self.aspect.to_owned(),
            status: status.to_owned(),
            reason: self.reason.to_owned(),
            message: self.message.clone(),
            observed_generation: generation,
            last_transition_time: unchanged.map_or_else(
                || Time(Timestamp::now()),
                |it| it.last_transition_time.clone(),
            ),
        };
        match place {
            Some(index) => conditions[index] = condition,
            None => conditions.push(condition),
        }
    }
}
