//! Many ways to write the same pod.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::{POD, POD_JSON, all, read};

#[track_caller]
fn assert_pods(count: usize, text: impl AsRef<[u8]>) {
    let pod: Pod = serde_json::from_str(POD_JSON).unwrap();
    assert_eq!(all::<Pod>(text), vec![pod; count]);
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    for text in [POD, POD_JSON] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_pods(1, text.trim_end());
        assert_pods(1, &windows);
        assert_pods(2, format!("{windows}---\n{windows}"));
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_pods(1, Vec::from_iter(windows.encode_utf16().flat_map(order)));
        }
    }
    assert_pods(1, [b"# caf\xe9, in Latin-1\n", POD.as_bytes()].concat());
}

#[test]
fn helm_output_is_read_and_other_kinds_are_left_alone() {
    let text = format!(
        "Pulled: example.com/chart:1\n---\n# Source: empty.yaml\n---\n\
         apiVersion: example.com/v1\nkind: Pod\nspec: 7\n---\nnull\n---\n{POD}...\n---\n{POD}---\n"
    );
    assert_pods(2, &text);
    let manifests = read(text).unwrap();
    assert_eq!(manifests.skipped().len(), 1);
    let origins = manifests.objects().iter().map(|it| it.origin().to_string());
    assert_eq!(Vec::from_iter(origins), ["in:5", "in:11", "in:24"]);
}

#[test]
fn json_documents_may_follow_each_other() {
    let line = POD_JSON.replace('\n', "");
    assert_pods(3, format!("{POD_JSON}{line}{line}"));
    assert_pods(2, format!("{POD_JSON}---\n{POD}"));
    assert_pods(2, format!("[{POD_JSON}, {POD_JSON}]"));
    assert_pods(1, POD_JSON.replace("\"kind\"", "kind"));
}

#[test]
fn lists_give_their_items() {
    let pod: Value = serde_json::from_str(POD_JSON).unwrap();
    let untyped = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    let typed = json!({"apiVersion": "v1", "kind": "PodList", "items": [untyped, untyped]});
    let list = |items| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    assert_pods(3, list(json!([pod, typed])));
    assert_pods(0, list(json!([])));
    assert_pods(0, list(Value::Null));
}

#[test]
fn nulls_are_absent() {
    let nulls = "        example.com/fpga: ~\n      requests:\n  -\n  volumes: null\nstatus:\n";
    assert_pods(1, format!("{POD}{nulls}"));
    assert_pods(1, POD_JSON.replace("\"cpu\"", "\"x\": null, \"cpu\""));
}

#[test]
fn bare_numbers_are_quantities() {
    assert_pods(1, POD.replace('"', ""));
    assert_pods(1, POD_JSON.replace("\"1000\"", "1e3"));
    for thousand in ["1_000", "0x3e8", "01750", "+1000"] {
        assert_pods(1, POD.replace("\"1000\"", thousand));
    }
    for exact in ["0.1", "0.000000001", "9007199254740993.5", "12e6"] {
        let pods = all::<Pod>(POD.replace("\"2\"", exact));
        let pod = serde_json::to_value(&pods[0]).unwrap();
        let limits = &pod["spec"]["containers"][0]["resources"]["limits"];
        assert_eq!(limits["cpu"], exact);
    }
}

#[test]
fn a_field_decides_what_a_bare_word_is() {
    let text = "apiVersion: v1\nkind: Pod\nmetadata: {labels: {version: 1.10, on: no}}\n\
                spec: {hostPID: yes, priority: -3.0, nodeName: !!str null}";
    let pod = serde_json::to_value(&all::<Pod>(text)[0]).unwrap();
    let labels = json!({"version": "1.10", "on": "no"});
    assert_eq!(pod["metadata"]["labels"], labels);
    let spec = json!({"hostPID": true, "priority": -3, "nodeName": "null", "containers": []});
    assert_eq!(pod["spec"], spec);
}

#[test]
fn aliases_and_merges_are_expanded() {
    assert_pods(
        1,
        "apiVersion: v1\nkind: Pod\nx: [&a {cpu: 9, memory: 1000, gone: 1}, &b {memory: 5}, &name web]\n\
         metadata: {name: *name}\n\
         spec: {containers: [{name: app, resources: {limits: {cpu: 2, gone: null, <<: [*a, *b]}}}]}",
    );
}

#[test]
fn the_last_of_a_repeated_key_counts() {
    assert_pods(1, POD.replace("  name: web", "  name: old\n  name: web"));
}

#[test]
fn metadata_may_be_missing() {
    let manifests = read(POD.replace("metadata:\n  name: web\n", "")).unwrap();
    let (object, pod) = &manifests.all::<Pod>().unwrap()[0];
    assert_eq!(object.to_string(), "Pod with no name");
    assert_eq!(pod.spec.as_ref().unwrap().containers.len(), 1);
}
