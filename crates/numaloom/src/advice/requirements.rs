//! Changes to a GPURequirements with which pods fit. Each is built into its template, and planned.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use numaloom_accounting::Quantity;
use numaloom_crds::{Alignment, GpuRequirements, GpuRequirementsSpec as Spec, NicAlignment};
use numaloom_planner::{Cluster, Error};
use serde_json::json;

use super::Suggestion;
use crate::model::Model;

/// No real template can have this name.
const TRIAL: &str = "(trial)";

pub(crate) fn uses_requirements(model: &Model, pod: &Pod) -> bool {
    behind(model, pod).next().is_some()
}

fn behind<'m>(model: &'m Model, pod: &'m Pod) -> impl Iterator<Item = &'m GpuRequirements> {
    let entries = pod
        .spec
        .iter()
        .flat_map(|it| it.resource_claims.iter().flatten());
    entries.filter_map(|entry| model.requirements(pod, &entry.name))
}

/// For pods that do not fit all together. Each suggestion alone makes them all fit.
pub(crate) fn suggest(model: &mut Model, pods: &[Pod]) -> Result<Vec<Suggestion>, Error> {
    let mut seen = BTreeSet::new();
    let all = pods.iter().flat_map(|pod| behind(model, pod));
    let all = Vec::from_iter(all.filter(|it| seen.insert(&it.metadata.name)).cloned());
    let mut suggestions = Vec::new();
    for requirements in all {
        let name = requirements.metadata.name.clone().unwrap_or_default();
        let mut trial = Trial {
            cluster: &mut model.cluster,
            pods: pods.iter().map(|pod| on_trial(pod, &name)).collect(),
            requirements,
            name,
            found: &mut suggestions,
        };
        trial.run()?;
    }
    Ok(suggestions)
}

/// The pod as it would be made again, with the trial's template in place of `template`.
fn on_trial(pod: &Pod, template: &str) -> Pod {
    let mut pod = pod.clone();
    // It has yet to meet the webhook, which will charge it.
    pod.status.iter_mut().for_each(|it| it.phase = None);
    let made = (pod.status.as_mut()).and_then(|it| it.resource_claim_statuses.as_mut());
    let mut none = Vec::new();
    let made = made.unwrap_or(&mut none);
    for entry in pod
        .spec
        .iter_mut()
        .flat_map(|it| it.resource_claims.iter_mut().flatten())
    {
        if entry.resource_claim_template_name.as_deref() == Some(template) {
            entry.resource_claim_template_name = Some(TRIAL.to_owned());
            made.retain(|it| it.name != entry.name);
        }
    }
    pod
}

struct Trial<'a> {
    cluster: &'a mut Cluster,
    pods: Vec<Pod>,
    requirements: GpuRequirements,
    name: String,
    found: &'a mut Vec<Suggestion>,
}

impl Trial<'_> {
    fn run(&mut self) -> Result<(), Error> {
        let spec = self.requirements.spec.clone();
        if let Some(node) = self.node_with(|_| {})? {
            // Then the pod's claim is older than the spec, or there is no template to make one from.
            let has_claim = self.pods.iter().any(|it| {
                it.status
                    .iter()
                    .any(|it| it.resource_claim_statuses.is_some())
            });
            let text = format!(
                "create the pod again: its claim is older than the GPURequirements {}",
                self.name
            );
            self.found
                .extend(has_claim.then_some(Suggestion { text, node }));
            return Ok(());
        }

        let alignment = spec.alignment.unwrap_or_default();
        let order = [
            Alignment::SingleNuma,
            Alignment::Numa,
            Alignment::Socket,
            Alignment::Preferred,
            Alignment::None,
        ];
        for looser in order.into_iter().skip_while(|it| *it != alignment).skip(1) {
            let (to, from) = (word(looser), word(alignment));
            if self.attempt("alignment", &to, &from, |it| it.alignment = Some(looser))? {
                break;
            }
        }
        if spec.linked == Some(true) {
            self.attempt("linked", "false", "true", |it| it.linked = None)?;
        }
        if spec
            .nics
            .as_ref()
            .is_some_and(|it| it.alignment != Some(NicAlignment::Numa))
        {
            self.attempt("nics.alignment", "numa", "pcie-root", |it| {
                (it.nics.iter_mut()).for_each(|it| it.alignment = Some(NicAlignment::Numa));
            })?;
        }
        self.lower("cpusPerGPU", spec.cpus_per_gpu.as_ref(), |it, to| {
            it.cpus_per_gpu = Some(to)
        })?;
        self.lower(
            "hostMemoryPerGPU",
            spec.host_memory_per_gpu.as_ref(),
            |it, to| it.host_memory_per_gpu = Some(to),
        )?;
        self.lower("memory", spec.memory.as_ref(), |it, to| {
            it.memory = Some(to)
        })?;
        for (size, amount) in &spec.hugepages_per_gpu {
            self.lower(
                &format!("hugepagesPerGPU.{size}"),
                Some(amount),
                |it, to| {
                    it.hugepages_per_gpu.insert(size.clone(), to);
                },
            )?;
        }
        let count = |it: &mut Spec, to| it.count = u32::try_from(to).unwrap_or(it.count);
        if let Some((to, node)) = self.most_below(spec.count.into(), count)? {
            self.keep("count", &to.to_string(), &spec.count.to_string(), node);
        }
        Ok(())
    }

    fn attempt(
        &mut self,
        field: &str,
        to: &str,
        from: &str,
        change: impl Fn(&mut Spec),
    ) -> Result<bool, Error> {
        let node = self.node_with(change)?;
        Ok(node.map(|node| self.keep(field, to, from, node)).is_some())
    }

    /// Finds the largest round amount that fits.
    fn lower(
        &mut self,
        field: &str,
        from: Option<&ApiQuantity>,
        set: impl Fn(&mut Spec, ApiQuantity),
    ) -> Result<(), Error> {
        let Some((written, units)) =
            from.and_then(|it| Some((&it.0, Quantity::try_from(it).ok()?.to_units()?)))
        else {
            return Ok(());
        };
        let step = [1 << 30, 1 << 20]
            .into_iter()
            .find(|step| units >= 4 * step)
            .unwrap_or(1);
        let amount = |steps: u64| match step {
            1 => Quantity::from_units(steps),
            _ => Quantity::from_bytes(steps * step),
        };
        let most = self.most_below(units.div_ceil(step), |it, to| set(it, amount(to).into()))?;
        if let Some((to, node)) = most {
            self.keep(field, &amount(to).to_string(), written, node);
        }
        Ok(())
    }

    /// The largest value from 1 that fits, by bisection. Most fields are not the obstacle, and 1 shows that at once.
    fn most_below(
        &mut self,
        limit: u64,
        set: impl Fn(&mut Spec, u64),
    ) -> Result<Option<(u64, String)>, Error> {
        let (mut best, mut refused, mut next) = (None, limit, 1);
        while next < refused {
            match self.node_with(|it| set(it, next))? {
                Some(node) => best = Some((next, node)),
                None => refused = next,
            }
            next = best
                .as_ref()
                .map_or(refused, |(fits, _)| fits + (refused - fits).div_ceil(2));
        }
        Ok(best)
    }

    fn keep(&mut self, field: &str, to: &str, from: &str, node: String) {
        let text = format!(
            "set {field}: {to} instead of {from} in the GPURequirements {}",
            self.name
        );
        self.found.push(Suggestion { text, node });
    }

    /// A node that takes one of the pods, if all then fit.
    fn node_with(&mut self, change: impl Fn(&mut Spec)) -> Result<Option<String>, Error> {
        let mut changed = self.requirements.clone();
        changed.metadata.name = Some(TRIAL.to_owned());
        change(&mut changed.spec);
        let Ok(template) = numaloom_api::claim_template(&changed) else {
            return Ok(None);
        };
        self.cluster.add_template(&template)?;
        if let [pod] = self.pods.as_slice() {
            return self.cluster.fits(pod);
        }
        let nodes = self.cluster.fill(&self.pods, 1)?.nodes;
        Ok(nodes.into_iter().next().map(|(node, _)| node))
    }
}

fn word(alignment: Alignment) -> String {
    json!(alignment).as_str().unwrap_or_default().to_owned()
}
