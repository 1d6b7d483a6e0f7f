//! Bad input, and where it is said to be.

use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use proptest::prelude::*;

use crate::{POD, POD_JSON, read, refusal};

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, place: &str, problem: &str) {
    let message = refusal(text);
    assert!(
        message.starts_with(place) && message.contains(problem),
        "{message}"
    );
}

#[test]
fn a_bad_quantity_has_its_line_object_and_field() {
    let field = r#"Pod "web": spec.containers[0].resources.limits.memory: "#;
    for (bad, problem) in [
        ("\"4GB\"", "\"4GB\" is not a quantity"),
        ("-1", "-1 is negative"),
        ("1e30", "too large"),
        ("true", "\"true\" is not a quantity"),
        ("[1]", "expected a quantity"),
    ] {
        let yaml = format!("{POD}---\n{}", POD.replace("\"1000\"", bad));
        assert_refused(yaml, &format!("in:23: {field}"), problem);
        let json = format!("{POD_JSON}{}", POD_JSON.replace("\"1000\"", bad));
        assert_refused(json, &format!("in:12: {field}"), problem);
    }
}

#[test]
fn a_field_of_the_wrong_type_is_named() {
    assert_eq!(
        refusal(POD.replace("  - name", "    name")),
        r#"in:7: Pod "web": spec.containers: expected a list, but found a map"#
    );
    assert_refused(POD.replace("v1", "v2"), "in:1: Pod \"web\"", "expected v1");

    let job = "apiVersion: batch/v1\nkind: Job\nspec:\n  template:\n    spec: {priority: high}";
    let error = read(job).unwrap().objects()[0].parse_at::<PodTemplateSpec>("spec.template");
    let message = error.unwrap_err().to_string();
    let place = "in:5: Job with no name: spec.template.spec.priority: expected a whole number";
    assert!(message.starts_with(place), "{message}");
}

#[test]
fn json_that_is_cut_anywhere_is_refused() {
    for length in 1..POD_JSON.trim_end().len() {
        let text = format!("{POD_JSON}{}", &POD_JSON[..length]);
        let last_line = text.split('\n').count();
        assert_refused(text, &format!("in:{last_line}: "), "cut short");
    }
}

#[test]
fn yaml_that_is_cut_short_is_refused_where_it_shows() {
    assert_refused(&POD[..POD.len() - 3], "in:11: ", "bad YAML");
    assert_refused("apiVersion: v1\nitems:\n- {}\n", "in:1: ", "cut short");
    assert_refused(format!("{POD}---\napiVer"), "in:13: ", "not a Kubernetes");
}

#[test]
fn common_slips_say_how_to_mend_them() {
    assert_refused(format!("{POD}{POD}"), "in:13: ", "put --- between");
    assert_refused("kind: Pod\n", "in:1: ", "no apiVersion");
    for template in ["{{ .Values.name }}", "{{ .Release.Name }}-web"] {
        assert_refused(POD.replace("web", template), "in:4: ", "helm template");
    }
    assert_refused(POD_JSON.replace("\"2\",", "\"2\""), "in:5: ", "bad JSON");
}

#[test]
fn binary_data_is_refused() {
    assert_refused(b"\n\x7fELF\x02\x01\0\0", "in:2: ", "binary");
}

#[test]
fn nesting_is_limited() {
    let lists = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(read(format!("{POD}x: {}", lists(99))).is_ok());
    assert_refused(format!("{POD}x: {}", lists(100)), "in:12: ", "100 deep");
    for text in [
        "[".repeat(1_000_000),
        "{\"a\":".repeat(1_000_000),
        "- ".repeat(1_000_000),
        format!("a: {}", "[".repeat(1_000_000)),
    ] {
        assert_refused(text, "in:1: ", "100 deep");
    }
    let chain = (0..200).map(|level| format!("a{}: &a{0} [*a{level}]\n", level + 1));
    let text = format!("a0: &a0 x\n{}", String::from_iter(chain));
    assert_refused(text, "in:101: ", "100 deep");
}

#[test]
fn alias_bombs_are_refused() {
    let level = |level| {
        let aliases = format!("*a{level},").repeat(9);
        format!("a{}: &a{0} [{aliases}]\n", level + 1)
    };
    let many = format!("a0: &a0 x\n{}", String::from_iter((0..30).map(level)));
    assert_refused(many, "in:7: ", "aliases expand");
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(999));
    assert_refused(long, "in:2: ", "aliases expand");
    assert_refused("a: &a [*a]", "in:1: ", "inside the value");
}

#[test]
fn a_message_is_one_short_line_of_text() {
    let key = format!("\"\\e[2J\\n{}\": lots", "x".repeat(900));
    let message = refusal(POD.replace("cpu: \"2\"", &key));
    assert!(message.contains("\\u{1b}[2J\\nxxx"), "{message}");
    assert!(message.contains("is not a quantity") && message.len() < 500);
}

proptest! {
    #[test]
    fn damage_gives_pods_or_a_located_error(
        text in prop::sample::select(vec![POD, POD_JSON]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (index, byte) in edits {
            *index.get_mut(&mut bytes) = byte;
        }
        if let Err(error) = read(bytes).and_then(|it| it.all::<Pod>().map(drop)) {
            let message = error.to_string();
            let line: u32 = message.split(':').nth(1).unwrap().parse().unwrap();
            prop_assert!((1..=16).contains(&line) && !message.contains(char::is_control), "{message}");
        }
    }
}
