//! Taints and tolerations, which work alike on nodes and on devices.

use std::fmt;

use k8s_openapi::api::{core::v1 as core, resource::v1 as resource};
use smol_str::SmolStr;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Taint {
    key: SmolStr,
    value: SmolStr,
    effect: &'static str,
}

impl Taint {
    /// `None` where the effect keeps nobody away.
    pub(crate) fn new(key: &str, value: Option<&str>, effect: &str) -> Option<Self> {
        let effect = ["NoSchedule", "NoExecute"]
            .into_iter()
            .find(|it| *it == effect)?;
        Some(Self {
            key: key.into(),
            value: value.unwrap_or_default().into(),
            effect,
        })
    }

    pub(crate) fn of_device(taint: &resource::DeviceTaint) -> Option<Self> {
        Self::new(&taint.key, taint.value.as_deref(), &taint.effect)
    }

    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn evicts(&self) -> bool {
        self.effect == "NoExecute"
    }

    pub(crate) fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|it| it.tolerates(self))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// It keeps what was written, since an allocation repeats it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
    seconds: Option<i64>,
}

impl Toleration {
    /// Of just the taint that prints as this.
    pub(crate) fn of_printed(taint: &str) -> Self {
        let (pair, effect) = taint.rsplit_once(':').unwrap_or((taint, ""));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Self {
            key: Some(key.into()),
            value: Some(value.into()),
            effect: Some(effect.into()),
            ..Self::default()
        }
    }

    pub(crate) fn of_pod(it: &core::Toleration) -> Self {
        let core::Toleration {
            key,
            operator,
            value,
            effect,
            ..
        } = it.clone();
        Self {
            key,
            operator,
            value,
            effect,
            seconds: None,
        }
    }

    pub(crate) fn of_request(it: &resource::DeviceToleration) -> Self {
        let resource::DeviceToleration {
            key,
            operator,
            value,
            effect,
            toleration_seconds,
        } = it.clone();
        Self {
            key,
            operator,
            value,
            effect,
            seconds: toleration_seconds,
        }
    }

    pub(crate) fn to_api(&self) -> resource::DeviceToleration {
        let Self {
            key,
            operator,
            value,
            effect,
            seconds,
        } = self.clone();
        resource::DeviceToleration {
            key,
            operator,
            value,
            effect,
            toleration_seconds: seconds,
        }
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        let any_or =
            |ours: &Option<String>, its: &str| crate::error::given(ours).is_none_or(|it| it == its);
        let value = self.value.as_deref().unwrap_or_default();
        let numbers = || {
            taint
                .value
                .parse::<i64>()
                .ok()
                .zip(value.parse::<i64>().ok())
        };
        any_or(&self.effect, taint.effect)
            && any_or(&self.key, &taint.key)
            && match self.operator.as_deref().unwrap_or_default() {
                "" | "Equal" => taint.value == value,
                "Exists" => true,
                "Lt" => numbers().is_some_and(|(its, ours)| its < ours),
                "Gt" => numbers().is_some_and(|(its, ours)| its > ours),
                _ => false,
            }
    }
}
