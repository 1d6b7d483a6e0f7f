//! The accounting mode, against a stand-in API server. No real one at hand keeps `nodeAllocatableResources`.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::{get, put};
use numaloom_api::{Mode, ModeRecord};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::*;
use crate::fixture;

const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";

/// Every version of the node's one slice that was stored.
type History = Arc<Mutex<Vec<Value>>>;

async fn api_server(keeps_costs: bool) -> (Client, History) {
    let history = History::default();
    let (stored, written) = (history.clone(), history.clone());
    let list = async move || {
        let items = Vec::from_iter(stored.lock().unwrap().last().cloned());
        json!({"metadata": {}, "items": items}).to_string()
    };
    let write = async move |body: String| {
        let mut slice: Value = serde_json::from_str(&body).unwrap();
        slice["metadata"]["resourceVersion"] = json!("1");
        for device in slice["spec"]["devices"].as_array_mut().unwrap() {
            let fields = device.as_object_mut().unwrap();
            fields.retain(|name, _| keeps_costs || name != "nodeAllocatableResources");
        }
        written.lock().unwrap().push(slice.clone());
        slice.to_string()
    };
    let routes = Router::new()
        .route(SLICES, get(list).post(write.clone()))
        .route(&format!("{SLICES}/{{name}}"), put(write));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    let client = Client::try_from(kube::Config::new(url.parse().unwrap())).unwrap();
    (client, history)
}

/// Publishes twice under each decision. Returns the stored slices, the mode and the notices' reasons.
async fn publish(
    keeps_costs: bool,
    kubelet_counts_claims: bool,
    accounting: Value,
    decisions: &[Decision],
) -> (Vec<Value>, Mode, Vec<&'static str>) {
    let (client, history) = api_server(keeps_costs).await;
    let (_root, node) = fixture::node();
    node.inventory.send_modify(|inventory| {
        let inventory = Arc::make_mut(inventory);
        inventory.kubelet_counts_claims = kubelet_counts_claims;
        inventory.settings.accounting = serde_json::from_value(accounting).unwrap();
        inventory.offer.gpus[0].gpu.product_name = Some("Large".into());
    });
    let decision = watch::Sender::new(Decision::Unread);
    let mut publisher = Publisher {
        node: &node,
        client: &client,
        selector: "",
        memory: Memory::default(),
        version: Some("v1.37.0".into()),
        decision: decision.subscribe(),
    };
    for next in decisions {
        decision.send_replace(next.clone());
        publisher.publish().await.unwrap();
        publisher.publish().await.unwrap();
    }
    let mode = node.mode.borrow().as_ref().unwrap().0;
    let notices = node.notices.current().into_iter();
    let stored = history.lock().unwrap().clone();
    (stored, mode, notices.map(|notice| notice.reason).collect())
}

fn costs(slice: &Value) -> Vec<&Value> {
    let devices = slice["spec"]["devices"].as_array().unwrap().iter();
    devices
        .map(|device| &device["nodeAllocatableResources"])
        .collect()
}

#[tokio::test]
async fn a_capable_cluster_gets_mappings_and_each_products_overhead() {
    let overhead = json!({"gpuOverhead": [
        {"product": "Large", "perPod": {"memory": "1Gi"}, "perContainer": {"cpu": "100m", "memory": "64Mi"}},
        {"perPod": {"memory": "256Mi"}},
    ]});
    let (stored, mode, notices) = publish(true, true, overhead, &[Decision::Absent]).await;
    assert_eq!((stored.len(), mode, notices), (1, Mode::Native, vec![]));

    let mapping = |key| json!({"mapping": {"capacityKey": key, "capacityMultiplier": "1"}});
    let zone = json!({"cpu": mapping("cpu"), "memory": mapping("memory"), "hugepages-2Mi": mapping("hugepages_2Mi")});
    let large = json!({
        "cpu": {"overhead": {"perContainer": "100m"}},
        "memory": {"overhead": {"perPod": "1Gi", "perContainer": "64Mi"}},
    });
    let other = json!({"memory": {"overhead": {"perPod": "256Mi"}}});
    assert_eq!(costs(&stored[0]), [&zone, &zone, &large, &other]);
}

#[tokio::test]
async fn the_mode_is_emulated_unless_everything_supports_native() {
    for (keeps_costs, kubelet, accounting) in [
        (false, true, json!({})),
        (true, false, json!({})),
        (true, true, json!({"mode": "emulated"})),
    ] {
        let (stored, mode, notices) =
            publish(keeps_costs, kubelet, accounting, &[Decision::Absent]).await;
        assert_eq!((stored.len(), mode, notices), (1, Mode::Emulated, vec![]));
        assert_eq!(costs(&stored[0]), [&Value::Null; 4]);
    }
}

#[tokio::test]
async fn costs_are_withdrawn_when_the_controller_finds_a_kubelet_without_the_feature() {
    let decided = |mode, declare_costs| {
        let reason = String::new();
        Decision::Made(ModeRecord {
            mode,
            declare_costs,
            reason,
        })
    };
    let decisions = [decided(Mode::Native, true), decided(Mode::Emulated, false)];
    let (stored, mode, _) = publish(true, true, json!({}), &decisions).await;
    let declared: Vec<_> = stored
        .iter()
        .map(|slice| costs(slice)[0].is_object())
        .collect();
    assert_eq!((declared, mode), (vec![true, false], Mode::Emulated));
}

#[tokio::test]
async fn a_forced_native_mode_that_the_server_drops_is_reported() {
    let forced = json!({"mode": "native"});
    let (stored, mode, notices) = publish(false, false, forced, &[Decision::Unread]).await;
    assert_eq!(
        (stored.len(), mode, notices),
        (1, Mode::Native, vec!["ClaimsUncounted"])
    );
}
