//! Asks every node, and groups their answers.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::Pod;
use numaloom_accounting::Quantity;

use super::Cluster;
use super::ask::Ask;
use super::attempt::{No, Seat};
use crate::util::HashMap;
use crate::{Cause, Error, Explanation, Group, Refusal};

pub(super) struct Survey {
    /// The first of the nodes that pass over the fewest choices.
    pub(super) best: Option<Seat>,
    fits: Vec<usize>,
    pub(super) groups: Vec<Bunch>,
}

/// A [`Group`] before its nodes have names.
pub(super) struct Bunch {
    pub(super) cause: Cause,
    uniform: bool,
    /// Each with how much it has of what is missing. The best is first, once the survey is done.
    pub(super) nodes: Vec<([Quantity; 2], usize)>,
    best: [Quantity; 2],
}

impl Refusal {
    pub(super) fn of_pod(cause: Cause) -> Self {
        Self {
            member: 0,
            groups: vec![Group {
                cause,
                uniform: true,
                count: 0,
                nodes: Vec::new(),
                holders: Vec::new(),
            }],
        }
    }
}

impl Cluster {
    /// What every node says to the pod, who is in its way, and what would help. Changes nothing.
    pub fn explain(&mut self, pod: &Pod) -> Result<Explanation, Error> {
        let ask = match self.ask(pod)? {
            Ok(ask) => ask,
            Err(cause) => {
                let holders = self.users_of_claim(pod, &cause);
                let mut refusal = Refusal::of_pod(cause);
                refusal.groups[0].holders = holders;
                return Ok(Explanation {
                    refusal,
                    ..Explanation::default()
                });
            }
        };
        let survey = self.survey(&ask, true);
        let mut refusal = self.refusal(&survey.groups, usize::MAX);
        for (group, bunch) in refusal.groups.iter_mut().zip(&survey.groups) {
            group.holders = self.holders(&ask, bunch.nodes[0].1, &bunch.cause);
        }
        let suggestions = if survey.fits.is_empty() {
            self.suggest(&ask, &survey.groups)
        } else {
            Vec::new()
        };
        Ok(Explanation {
            fits: survey
                .fits
                .iter()
                .map(|&it| self.nodes[it].name())
                .collect(),
            refusal,
            suggestions,
        })
    }

    /// Unless `explained`, the groups are not complete.
    pub(super) fn survey(&mut self, ask: &Ask, explained: bool) -> Survey {
        let mut survey = Survey {
            best: None,
            fits: Vec::new(),
            groups: Vec::new(),
        };
        let mut kinds = HashMap::default();
        for node in ask.needs.node.map_or(0..self.nodes.len(), |it| it..it + 1) {
            match self.attempt(ask, node, explained) {
                Ok(seat) => {
                    survey.fits.push(node);
                    survey.best = survey
                        .best
                        .filter(|it| it.fit.rank <= seat.fit.rank)
                        .or(Some(seat));
                }
                Err(No::Because(cause)) => {
                    let ((kind, figures), cause) = (cause.split(), *cause);
                    let index = *kinds.entry(kind).or_insert(survey.groups.len());
                    let Some(bunch) = survey.groups.get_mut(index) else {
                        survey.groups.push(Bunch {
                            cause,
                            uniform: true,
                            nodes: vec![(figures, node)],
                            best: figures,
                        });
                        continue;
                    };
                    bunch.nodes.push((figures, node));
                    bunch.uniform &= bunch.cause == cause;
                    if figures > bunch.best {
                        (bunch.cause, bunch.best) = (cause, figures);
                    }
                }
                Err(No::Plain | No::Devices) => {}
            }
        }
        for bunch in &mut survey.groups {
            bunch.nodes.sort_by_key(|it| Reverse(it.0));
        }
        survey
            .groups
            .sort_by_key(|it| (it.cause.distance(), Reverse(it.nodes.len())));
        if matches!(
            survey.groups.first(),
            Some(Bunch {
                cause: Cause::Failed { .. },
                ..
            })
        ) {
            (survey.best, survey.fits) = (None, Vec::new());
        }
        survey
    }

    pub(super) fn refusal(&self, bunches: &[Bunch], named: usize) -> Refusal {
        let group = |it: &Bunch| Group {
            cause: it.cause.clone(),
            uniform: it.uniform,
            count: it.nodes.len(),
            nodes: it
                .nodes
                .iter()
                .take(named)
                .map(|it| self.nodes[it.1].name())
                .collect(),
            holders: Vec::new(),
        };
        Refusal {
            member: 0,
            groups: bunches.iter().map(group).collect(),
        }
    }
}
