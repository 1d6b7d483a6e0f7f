//! Decides the cluster's accounting mode, and records it for the agents and the other replicas.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::Api;
use kube::api::{Patch, PatchParams};
use numaloom_api::{MODE_CONFIG_MAP, Mode, ModeRecord, ModeSetting, kubelet_counts_claims};
use numaloom_daemon::cluster::{Backoff, ask};
use numaloom_daemon::describe;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::cache::{Cache, Entry};
use crate::index::Index;
use crate::{Controller, FIELD_MANAGER};

/// A node's slices go whenever its kubelet or its agent restarts. For this long it is still taken to run an agent.
const ABSENCE: Duration = Duration::from_secs(10 * 60);

/// The nodes that run an agent under a kubelet that does not count claims, and since when each has had no slice.
type Laggards = BTreeMap<String, Option<Instant>>;

#[derive(PartialEq)]
struct Kubelet {
    counts_claims: bool,
}

impl Entry for Kubelet {
    type Object = Node;

    fn keep(node: Node) -> Self {
        Self {
            counts_claims: kubelet_counts_claims(&node),
        }
    }
}

/// The leader's work. It never returns.
pub(crate) async fn run(controller: &Controller) {
    let (index, client) = (&controller.index, &controller.client);
    let kubelets = Cache::<Kubelet>::default();
    let detects = index.settings.mode == ModeSetting::Auto;
    let follow = async {
        if detects {
            (kubelets.follow(Api::all(client.clone()), "", drop, |_| ())).await;
        }
    };
    let record = async {
        if detects {
            kubelets.until_complete().await;
        }
        let (mut nodes, mut slices) = (kubelets.subscribe(), index.slices.subscribe());
        let mut records = index.records.subscribe();
        let api = Api::<ConfigMap>::default_namespaced(client.clone());
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let mut laggards = Laggards::new();
        loop {
            let mut backoff = Backoff::up_to(Duration::from_secs(30));
            while let Some(record) = change(index, &kubelets, &mut laggards, Instant::now()) {
                let map = json!({
                    "apiVersion": "v1",
                    "kind": "ConfigMap",
                    "metadata": {"name": MODE_CONFIG_MAP},
                    "data": record.to_data(),
                });
                records.mark_unchanged();
                let written = ask(api.patch(MODE_CONFIG_MAP, &params, &Patch::Apply(map))).await;
                let Err(error) = written else {
                    // Until the watch has it, the same change would be found again.
                    let _ = tokio::time::timeout(Duration::from_secs(5), records.changed()).await;
                    continue;
                };
                tracing::warn!(
                    "cannot write the ConfigMap {MODE_CONFIG_MAP}: {}",
                    describe(&error)
                );
                backoff.pause().await;
            }
            tokio::select! {
                _ = nodes.changed() => {}
                _ = slices.changed() => {}
                _ = records.changed() => {}
                () = sleep(ABSENCE / 10) => {}
            }
        }
    };
    tokio::join!(follow, record);
}

/// The record that should be stored, unless it is.
fn change(
    index: &Index,
    kubelets: &Cache<Kubelet>,
    laggards: &mut Laggards,
    now: Instant,
) -> Option<ModeRecord> {
    let stored = index.record();
    let record = |mode, declare_costs, reason: &str| ModeRecord {
        mode,
        declare_costs,
        reason: reason.to_owned(),
    };
    let (slices, kubelets) = (index.slices.read(), kubelets.read());
    // A slice whose Node does not exist can serve no pod.
    let served = || {
        (slices.all()).filter_map(|slice| Some((slice, kubelets.get(&slice.node)?.counts_claims)))
    };
    laggards.retain(|node, since| {
        kubelets.get(node).is_some_and(|it| !it.counts_claims)
            && now < *since.get_or_insert(now) + ABSENCE
    });
    let present = served().filter(|(_, counts_claims)| !counts_claims);
    laggards.extend(present.map(|(slice, _)| (slice.node.clone(), None)));

    let wanted = match index.settings.mode {
        ModeSetting::Native => record(Mode::Native, true, "accounting.mode says so"),
        ModeSetting::Emulated => record(Mode::Emulated, false, "accounting.mode says so"),
        // A kubelet deletes its node's slices when it starts, which is no reason to change.
        ModeSetting::Auto if served().next().is_none() => (stored.clone())
            .unwrap_or_else(|| record(Mode::Emulated, false, "no node has published devices yet")),
        ModeSetting::Auto if !laggards.is_empty() => record(
            Mode::Emulated,
            false,
            "not every kubelet that runs an agent declares DRANodeAllocatableResources",
        ),
        ModeSetting::Auto if served().any(|(slice, _)| slice.declares_costs) => record(
            Mode::Native,
            true,
            "the kubelets count claims, and the API server keeps nodeAllocatableResources",
        ),
        ModeSetting::Auto => record(
            Mode::Emulated,
            true,
            "the kubelets count claims, but no stored slice has nodeAllocatableResources",
        ),
    };
    (stored.as_ref() != Some(&wanted)).then_some(wanted)
}

#[cfg(test)]
mod tests {
    use kube::runtime::watcher::Event;
    use serde_json::from_value;

    use super::*;
    use crate::fixture::{self, put, slice};

    /// Stands in for the API server and the agents, which declare costs when the record asks for it.
    struct Cluster {
        index: Index,
        kubelets: Cache<Kubelet>,
        keeps_costs: bool,
        nodes: Vec<&'static str>,
        laggards: Laggards,
        now: Instant,
    }

    impl Cluster {
        fn new(mode: &str, keeps_costs: bool) -> Self {
            let index = fixture::index(json!({"mode": mode}));
            let (kubelets, nodes) = Default::default();
            Self {
                index,
                kubelets,
                keeps_costs,
                nodes,
                laggards: Laggards::new(),
                now: Instant::now(),
            }
        }

        fn set_kubelet(&self, name: &str, features: &[&str]) {
            put(
                &self.kubelets,
                json!({"metadata": {"name": name}, "status": {"declaredFeatures": features}}),
            );
        }

        fn change(&mut self) -> Option<ModeRecord> {
            change(&self.index, &self.kubelets, &mut self.laggards, self.now)
        }

        /// The records that are written until nothing changes.
        fn settle(&mut self) -> Vec<(Mode, bool)> {
            let mut written = Vec::new();
            loop {
                let declares = self
                    .index
                    .record()
                    .is_some_and(|record| record.declare_costs);
                for node in &self.nodes {
                    put(
                        &self.index.slices,
                        slice(node, declares && self.keeps_costs),
                    );
                }
                let Some(record) = self.change() else {
                    return written;
                };
                put(
                    &self.index.records,
                    json!({"metadata": {"name": MODE_CONFIG_MAP}, "data": record.to_data()}),
                );
                written.push((record.mode, record.declare_costs));
                assert!(written.len() < 5, "it never settles: {written:?}");
            }
        }
    }

    const CAPABLE: &[&str] = &["DRANodeAllocatableResources"];

    #[test]
    fn the_mode_is_native_while_every_kubelet_with_an_agent_can_count() {
        let mut cluster = Cluster::new("auto", true);
        cluster.set_kubelet("no-agent", &[]);
        assert_eq!(cluster.settle(), [(Mode::Emulated, false)]);

        cluster.nodes.extend(["new", "no-node-object"]);
        cluster.set_kubelet("new", CAPABLE);
        assert_eq!(
            cluster.settle(),
            [(Mode::Emulated, true), (Mode::Native, true)]
        );
        assert_eq!(cluster.index.mode(), Mode::Native);

        let deleted = Event::Delete(from_value(slice("new", true)).unwrap());
        cluster.index.slices.apply(deleted, |_| ());
        assert_eq!(cluster.change(), None, "a kubelet restarts");

        cluster.nodes.push("old");
        cluster.set_kubelet("old", &[]);
        assert_eq!(cluster.settle(), [(Mode::Emulated, false)]);
    }

    #[test]
    fn the_last_old_kubelet_holds_the_mode_while_its_slices_are_briefly_gone() {
        let upgrade = |cluster: &mut Cluster| cluster.set_kubelet("old", CAPABLE);
        let wait = |cluster: &mut Cluster| cluster.now += ABSENCE;
        for end in [upgrade, wait] {
            let mut cluster = Cluster::new("auto", true);
            cluster.nodes.extend(["new", "old"]);
            cluster.set_kubelet("new", CAPABLE);
            cluster.set_kubelet("old", &[]);
            assert_eq!(cluster.settle(), [(Mode::Emulated, false)]);

            cluster.now += 2 * ABSENCE;
            cluster.nodes.pop();
            let deleted = Event::Delete(from_value(slice("old", false)).unwrap());
            cluster.index.slices.apply(deleted, |_| ());
            assert_eq!(cluster.settle(), []);
            end(&mut cluster);
            assert_eq!(cluster.settle().last(), Some(&(Mode::Native, true)));
        }
    }

    #[test]
    fn an_api_server_that_drops_the_costs_leaves_it_emulated_unless_it_is_forced() {
        for (setting, keeps_costs, expected) in [
            ("auto", false, (Mode::Emulated, true)),
            ("native", false, (Mode::Native, true)),
            ("emulated", true, (Mode::Emulated, false)),
        ] {
            let mut cluster = Cluster::new(setting, keeps_costs);
            cluster.nodes.push("n1");
            cluster.set_kubelet("n1", CAPABLE);
            assert_eq!(cluster.settle(), [expected], "{setting}");
        }
    }
}
