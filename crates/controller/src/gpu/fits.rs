//! Which demands some node could serve. An answer is kept until a slice or a class changes.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::resource::v1::ResourceSlice;
use numaloom_api::{Class, Fleet, SliceFacts};
use numaloom_crds::{GpuClassParameters, GpuRequirementsSpec};
use numaloom_daemon::condition::Finding;

use super::kinds::Kind;
use super::step::{Step, satisfiable, step};
use crate::cache::{Cache, Entry};
use crate::index::Index;

impl Entry for Arc<SliceFacts> {
    type Object = ResourceSlice;

    fn keep(slice: ResourceSlice) -> Self {
        Arc::new(SliceFacts::of(&slice))
    }
}

/// By the demand's JSON.
#[derive(Default)]
pub(super) struct Fits(HashMap<String, Finding>);

impl Fits {
    /// The Satisfiable condition of each demand. Answers that none of them needs are forgotten.
    pub(super) async fn of(
        &mut self,
        demands: impl Iterator<Item = GpuRequirementsSpec>,
        index: &Index,
        slices: &Cache<Arc<SliceFacts>>,
    ) -> Vec<Finding> {
        let (mut known, mut findings) = (std::mem::take(&mut self.0), Vec::new());
        let slices: Vec<_> = slices.read().all().cloned().collect();
        let mut fleet = None;
        for demand in demands {
            let key = serde_json::to_string(&demand).unwrap_or_default();
            let finding = match self.0.get(&key).cloned().or_else(|| known.remove(&key)) {
                Some(finding) => finding,
                None => {
                    // The webhook answers on this thread.
                    tokio::task::yield_now().await;
                    let fleet =
                        fleet.get_or_insert_with(|| Fleet::new(slices.iter().map(Arc::as_ref)));
                    satisfiable(fleet.fit(&demand, |name| class(index, name)).ok())
                }
            };
            findings.push(finding.clone());
            self.0.insert(key, finding);
        }
        findings
    }
}

/// Parameters stand for their class from before it is made, unless another has its name.
fn class(index: &Index, name: &str) -> Option<Class> {
    let child = GpuClassParameters::cached_child(index, name);
    let parameters = index.parameters.read().get(name).cloned();
    let rules = |parent: &Arc<_>| !matches!(step(parent, child.as_ref()), Step::Rest(it) if it.holds == Some(false));
    match parameters.filter(|parent| rules(parent) && parent.digest.is_ok()) {
        Some(parent) => Some(Class::Parameters(parent.object.spec.clone())),
        None => Some(Class::Selectors(
            index
                .classes
                .read()
                .get(name)?
                .spec
                .unpack()
                .selectors
                .unwrap_or_default(),
        )),
    }
}
