//! The API server's record of who wrote what.

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        // This stage is on disk before the request is served, so a write that can be seen has been counted.
        "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
        "rules": [{
            "level": "Metadata",
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        }],
    })
}

pub(super) fn count_writes(log: &str, user: &str, resource: &str) -> Result<usize> {
    let mut writes = 0;
    // The last line may be half written.
    for line in log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
    {
        let event: Value = serde_json::from_str(line).context("the audit log is not JSON")?;
        writes += usize::from(
            event["user"]["username"] == user && event["objectRef"]["resource"] == resource,
        );
    }
    Ok(writes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_are_counted_by_user_and_resource() {
        let event = |user, resource| {
            json!({"user": {"username": user}, "objectRef": {"resource": resource}}).to_string()
        };
        let log = [
            event("agent", "resourceslices"),
            event("agent", "events"),
            event("admin", "resourceslices"),
            event("agent", "resourceslices"),
            r#"{"user": {"usern"#.into(),
        ];
        let writes = count_writes(&log.join("\n"), "agent", "resourceslices");
        assert_eq!(writes.unwrap(), 2);
    }
}
