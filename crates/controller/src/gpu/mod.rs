//! Makes each `GPURequirements` a ResourceClaimTemplate and each `GPUClassParameters` a DeviceClass.
//!
//! Each pass compares every object with its child and its status in memory, and writes only where they differ. The
//! garbage collector deletes a child with its parent.

mod fits;
mod kinds;
mod step;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use numaloom_api::{DRIVER, SliceFacts};
use numaloom_crds::GpuRequirements;
use numaloom_daemon::describe;
use numaloom_daemon::event::Warning;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::Controller;
use crate::cache::Cache;
use crate::index::Index;
use fits::Fits;
pub(crate) use kinds::{Child, Kind, Parent};
use step::{Step, new_status, step};
use writes::{News, Writer};

const WRITES_AT_ONCE: usize = 16;
const MOST_WAITING_EVENTS: usize = 2048;
/// How long the watches get to show a write, and the least time between two looks at changed slices.
const BEAT: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The leader's part. It never returns.
pub(crate) async fn run(controller: &Controller) {
    let Controller { client, index, .. } = controller;
    // Other drivers' too, for their GPUs and NICs.
    let slices = Cache::default();
    let (news, waiting) = mpsc::channel(MOST_WAITING_EVENTS);
    let reconcile = async {
        slices.until_complete().await;
        tokio::join!(
            Reconciler::new(controller, &index.parameters, &slices, &news).run(),
            Reconciler::new(controller, &index.requirements, &slices, &news).run(),
        )
    };
    tokio::join!(
        slices.follow(Api::all(client.clone()), "", |_| (), |_| ()),
        reconcile,
        record_events(controller, waiting)
    );
}

/// Whether a template that the pod names is about to be replaced, so that the pod could get either.
pub(crate) fn awaits_new_template(index: &Index, pod: &Pod) -> bool {
    let claims = (pod.spec.iter()).flat_map(|spec| spec.resource_claims.iter().flatten());
    claims
        .filter_map(|claim| claim.resource_claim_template_name.as_ref())
        .any(|name| {
            let key = format!("{}/{name}", pod.namespace().unwrap_or_default());
            let child = GpuRequirements::cached_child(index, &key);
            let step = index
                .requirements
                .read()
                .get(&key)
                .map(|parent| step(parent, child.as_ref()));
            matches!(step, Some(Step::Change | Step::Delete))
        })
}

/// One at a time, so that a burst of them takes little from the writes that pods wait for.
async fn record_events(controller: &Controller, mut waiting: mpsc::Receiver<News>) {
    while let Some(news) = waiting.recv().await {
        let event = Warning {
            controller: &format!("{DRIVER}/controller"),
            instance: &controller.identity,
            regarding: news.regarding,
            action: "Reconcile",
            reason: news.reason,
            note: &news.note,
        };
        let recorded = match news.is_warning {
            true => event.record(&controller.client).await,
            false => event.record_as_normal(&controller.client).await,
        };
        if let Err(error) = recorded {
            tracing::warn!("cannot record an Event: {}", describe(&error));
        }
    }
}

struct Reconciler<'a, K> {
    controller: &'a Controller,
    parents: &'a Cache<Arc<Parent<K>>>,
    slices: &'a Cache<Arc<SliceFacts>>,
    news: &'a mpsc::Sender<News>,
    fits: Fits,
    /// By the parent's UID and generation, so that a new spec never waits.
    pauses: HashMap<(Option<String>, Option<i64>), Pause>,
}

/// An object that was written to is left alone for a while: briefly, or longer after each failure.
struct Pause {
    until: Instant,
    length: Duration,
}

impl<'a, K: Kind> Reconciler<'a, K> {
    fn new(
        controller: &'a Controller,
        parents: &'a Cache<Arc<Parent<K>>>,
        slices: &'a Cache<Arc<SliceFacts>>,
        news: &'a mpsc::Sender<News>,
    ) -> Self {
        Self {
            controller,
            parents,
            slices,
            news,
            fits: Fits::default(),
            pauses: HashMap::new(),
        }
    }

    async fn run(mut self) {
        let index = &self.controller.index;
        let (mut classes, mut parameters) =
            (index.classes.subscribe(), index.parameters.subscribe());
        let (mut parents, mut templates) = (self.parents.subscribe(), index.templates.subscribe());
        let (mut slices, mut next_look) = (self.slices.subscribe(), Instant::now());
        loop {
            let next_try = self.pass().await;
            let new_slices = async {
                sleep_until(next_look).await;
                slices.changed().await
            };
            let has_world_changed = tokio::select! {
                biased;
                _ = classes.changed() => true,
                _ = parameters.changed() => true,
                _ = new_slices => true,
                _ = parents.changed() => false,
                _ = templates.changed() => false,
                () = sleep_until(next_try.unwrap_or(next_look)), if next_try.is_some() => false,
            };
            if has_world_changed {
                (self.fits, next_look) = (Fits::default(), Instant::now() + BEAT);
            }
            // The pass to come sees these.
            parents.mark_unchanged();
            templates.mark_unchanged();
        }
    }

    /// Returns when the first pause ends.
    async fn pass(&mut self) -> Option<Instant> {
        let Controller { client, index, .. } = self.controller;
        let mut parents: Vec<_> = self.parents.read().all().cloned().collect();
        // A child that was made again would hold up a foreground deletion.
        parents.retain(|parent| parent.object.meta().deletion_timestamp.is_none());
        let demands = parents.iter().map(|parent| parent.object.demand());
        let fits = self.fits.of(demands, index, self.slices).await;

        let (mut pauses, mut due) = (std::mem::take(&mut self.pauses), Vec::new());
        for (parent, satisfiable) in parents.iter().zip(&fits) {
            let id = (parent.object.uid(), parent.object.meta().generation);
            let child = K::cached_child(index, &parent.key);
            let is_done = match step(parent, child.as_ref()) {
                Step::Rest(ready) => new_status(&parent.object, [&ready, satisfiable]).is_none(),
                _ => false,
            };
            match pauses.remove(&id) {
                _ if is_done => {}
                Some(pause) if pause.until > Instant::now() => drop(self.pauses.insert(id, pause)),
                pause => due.push((id, pause, parent, child, satisfiable)),
            }
        }

        let news = self.news;
        let writes =
            futures::stream::iter(due).map(|(id, pause, parent, child, satisfiable)| async move {
                let length = match (
                    Writer::new(client, parent, news)
                        .reconcile(child, satisfiable)
                        .await,
                    pause,
                ) {
                    (false, Some(Pause { length, .. })) => (length * 2).min(LONGEST_PAUSE),
                    _ => BEAT,
                };
                (
                    id,
                    Pause {
                        until: Instant::now() + length,
                        length,
                    },
                )
            });
        self.pauses.extend(
            writes
                .buffer_unordered(WRITES_AT_ONCE)
                .collect::<Vec<_>>()
                .await,
        );
        self.pauses.values().map(|pause| pause.until).min()
    }
}
