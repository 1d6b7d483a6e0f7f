//! kubectl's habits.

use std::io;
use std::os::unix::process::CommandExt;

use serde_json::{Value, json};

use crate::dump::*;
use crate::{numaloom, stdout};

fn job() -> Dump {
    Dump::default().with([requirements("r", json!({"count": 1})), pod("p", "r")])
}

#[test]
fn as_a_plugin_it_goes_by_kubectls_name() {
    let help = stdout(
        numaloom()
            .arg0("/usr/local/bin/kubectl-numaloom")
            .args(["top", "--help"]),
    );
    assert!(help.contains("Usage: kubectl numaloom top"), "{help}");
    assert!(stdout(numaloom().args(["top", "--help"])).contains("Usage: numaloom top"));
}

#[test]
fn kubectls_flags_may_come_before_the_command() {
    let report = job().text("-n plan --context=x -oyaml plan --machine gb200", 0);
    let report: Value = serde_saphyr::from_str(&report).unwrap();
    assert_eq!(report, job().json("plan --machine gb200 -n plan").1);
    assert_eq!(report["pods"][0]["namespace"], "plan");
}

#[test]
fn shells_and_kubectl_get_completions() {
    for shell in ["bash", "zsh", "fish"] {
        let script = stdout(numaloom().args(["completions", shell]));
        assert!(
            script.contains("explain") && script.contains("all-namespaces"),
            "{shell}"
        );
    }
    let complete =
        |words: &[&str]| stdout(numaloom().arg0("kubectl_complete-numaloom").args(words));
    assert_eq!(complete(&["pl"]), "plan\n:4\n");
    assert_eq!(complete(&["nvml"]), ":0\n");
    assert_eq!(complete(&["plan", "--fil"]), "--filename\n--fill\n:4\n");
    assert_eq!(complete(&["top", "-o", "j"]), "json\n:4\n");
    assert_eq!(complete(&["plan", "-f", ""]), ":0\n");
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_answer() {
    for format in ["text", "json", "yaml"] {
        let mut plan = job().command(&format!("plan --machine two-socket -o {format}"));
        plan.stdout(io::pipe().unwrap().1);
        assert_eq!(outcome(plan), (1, String::new(), String::new()), "{format}");
    }
}

#[test]
fn no_color_wins() {
    let is_coloured = |variables: &[&str]| {
        let variables = variables.iter().map(|name| (name, "1"));
        stdout(job().command("plan --machine gb200").envs(variables)).contains('\x1b')
    };
    assert!(!is_coloured(&[]) && is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}
