//! Sets of nodes: where a device can be used, and where a pod may go.

use std::fmt::Display;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use smol_str::SmolStr;

use crate::Error;
use crate::error::{Object, given};

/// What selectors see of a node.
pub(crate) struct Identity {
    pub(crate) name: SmolStr,
    /// Sorted.
    pub(crate) labels: Box<[(SmolStr, SmolStr)]>,
}

impl Identity {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        let index = self
            .labels
            .binary_search_by(|it| it.0.as_str().cmp(key))
            .ok()?;
        Some(&self.labels[index].1)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    Nowhere,
    Node(SmolStr),
    Everywhere,
    /// The nodes that meet every requirement of any term.
    Terms(Arc<[Vec<Requirement>]>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Requirement {
    /// Whether it is on the node's name, and not on a label.
    field: bool,
    key: String,
    operator: &'static str,
    values: Vec<String>,
}

impl Reach {
    /// From the three fields that slices and devices have.
    pub(crate) fn of_fields(
        object: Object<'_>,
        field: impl Display,
        (name, all, selector): (&Option<String>, Option<bool>, &Option<NodeSelector>),
    ) -> Result<Self, Error> {
        match (given(name), selector) {
            (Some(name), _) => Ok(Self::Node(name.into())),
            _ if all == Some(true) => Ok(Self::Everywhere),
            (_, Some(selector)) => {
                Self::of_selector(object, format_args!("{field}.nodeSelector"), selector)
            }
            _ => Ok(Self::Nowhere),
        }
    }

    pub(crate) fn of_selector(
        object: Object<'_>,
        field: impl Display,
        selector: &NodeSelector,
    ) -> Result<Self, Error> {
        let mut terms = Vec::new();
        for (index, term) in selector.node_selector_terms.iter().enumerate() {
            let mut requirements = Vec::new();
            for (part, list) in [
                ("matchFields", &term.match_fields),
                ("matchExpressions", &term.match_expressions),
            ] {
                for (position, it) in list.iter().flatten().enumerate() {
                    const OPERATORS: [&str; 6] =
                        ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
                    let Some(operator) = OPERATORS.into_iter().find(|known| *known == it.operator)
                    else {
                        return Err(object.error(
                            format_args!(
                                "{field}.nodeSelectorTerms[{index}].{part}[{position}].operator"
                            ),
                            format_args!(
                                "{:?} is not one of {}",
                                it.operator,
                                OPERATORS.join(", ")
                            ),
                        ));
                    };
                    let values = it.values.clone().unwrap_or_default();
                    requirements.push(Requirement {
                        field: part == "matchFields",
                        key: it.key.clone(),
                        operator,
                        values,
                    });
                }
            }
            terms.push(requirements);
        }
        Ok(Self::Terms(terms.into()))
    }

    pub(crate) fn includes(&self, node: &Identity) -> bool {
        match self {
            Self::Nowhere => false,
            Self::Node(name) => *name == node.name,
            Self::Everywhere => true,
            Self::Terms(terms) => terms
                .iter()
                .any(|term| !term.is_empty() && term.iter().all(|it| it.holds(node))),
        }
    }

    /// Where devices with these reaches can all be used. The API allows each at most one term.
    pub(crate) fn common<'a>(reaches: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all: Vec<Requirement> = Vec::new();
        for reach in reaches {
            match reach {
                Self::Node(_) | Self::Nowhere => return reach.clone(),
                Self::Everywhere => {}
                Self::Terms(terms) => {
                    for requirement in terms.iter().take(1).flatten() {
                        if !all.iter().any(|it| it.means_the_same(requirement)) {
                            all.push(requirement.clone());
                        }
                    }
                }
            }
        }
        if all.is_empty() {
            Self::Everywhere
        } else {
            Self::Terms([all].into())
        }
    }

    pub(crate) fn to_api(&self) -> Option<NodeSelector> {
        let term = |requirements: &[Requirement]| {
            let part = |field: bool| {
                let chosen = requirements
                    .iter()
                    .filter(|it| it.field == field)
                    .map(|it| NodeSelectorRequirement {
                        key: it.key.clone(),
                        operator: it.operator.to_owned(),
                        values: Some(it.values.clone()).filter(|it| !it.is_empty()),
                    });
                Some(chosen.collect::<Vec<_>>()).filter(|it| !it.is_empty())
            };
            NodeSelectorTerm {
                match_fields: part(true),
                match_expressions: part(false),
            }
        };
        let node_selector_terms = match self {
            Self::Everywhere => return None,
            Self::Nowhere => Vec::new(),
            Self::Node(name) => {
                let values = vec![name.to_string()];
                vec![term(&[Requirement {
                    field: true,
                    key: "metadata.name".to_owned(),
                    operator: "In",
                    values,
                }])]
            }
            Self::Terms(terms) => terms.iter().map(|it| term(it)).collect(),
        };
        Some(NodeSelector {
            node_selector_terms,
        })
    }
}

impl Requirement {
    fn holds(&self, node: &Identity) -> bool {
        let value = match self.field {
            true => (self.key == "metadata.name").then_some(node.name.as_str()),
            false => node.label(&self.key),
        };
        let listed = || value.is_some_and(|value| self.values.iter().any(|it| it == value));
        let numbers = || match &self.values[..] {
            [only] => value?.parse::<i64>().ok().zip(only.parse::<i64>().ok()),
            _ => None,
        };
        match self.operator {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(its, ours)| its > ours),
            _ => numbers().is_some_and(|(its, ours)| its < ours),
        }
    }

    fn means_the_same(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| b.values.iter().all(|it| a.values.contains(it));
        (self.field, &self.key, self.operator) == (other.field, &other.key, other.operator)
            && covers(self, other)
            && covers(other, self)
    }
}
