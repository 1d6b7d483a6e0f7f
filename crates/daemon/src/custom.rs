//! Watching a custom resource, whose definition may not be installed.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::cluster::Backoff;
use crate::describe;

/// Gives `handle` every change to the objects that `fields` selects. It never returns.
///
/// Being without them is a state that a cluster may stay in, so it is logged once and then waited out.
pub async fn watch<K>(api: Api<K>, fields: &str, mut handle: impl FnMut(Event<K>))
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let name = format!("{}.{}", K::plural(&()), K::group(&()));
    let config = watcher::Config::default().fields(fields);
    let mut events = pin!(watcher::watcher(api, config));
    let mut outage = None;
    while let Some(event) = events.next().await {
        match event {
            // It comes before each try at a list, and so says nothing of the outage.
            Ok(Event::Init) => handle(Event::Init),
            Ok(event) => {
                if outage.take().is_some() {
                    tracing::info!("watching {name}");
                }
                handle(event);
            }
            Err(error) => {
                let backoff = outage.get_or_insert_with(|| {
                    report(&name, &error);
                    Backoff::up_to(Duration::from_secs(15))
                });
                backoff.pause().await;
            }
        }
    }
}

fn report(name: &str, error: &watcher::Error) {
    let cause = std::error::Error::source(error).unwrap_or(error);
    match cause.downcast_ref() {
        Some(kube::Error::Api(status)) if status.code == 404 => tracing::warn!(
            "waiting for the CustomResourceDefinition {name}, which `numaloom crds` prints; all else goes on"
        ),
        _ => tracing::warn!("cannot watch {name}: {}", describe(cause)),
    }
}
