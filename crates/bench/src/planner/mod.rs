//! `numaloom plan` and `numaloom explain`, as whole processes. Their inputs stay in `target/bench`.

mod inputs;
mod scheduler;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use numaloom_testbed::target_dir;
use serde_json::{Value, json};

use crate::{Samples, mib, report};

const RUNS: usize = 5;
const DUMP_NODES: usize = 5_000;

pub(crate) async fn measure(binary: &Path) -> Result<()> {
    let small = plan(binary, 1_000)?;
    let large = plan(binary, 10_000)?;
    let growth = large.percentile(50) / small.percentile(50);
    report("ten times the work, over once", format!("{growth:.1}"));

    let dump = inputs::dump(DUMP_NODES)?;
    for (name, text) in [
        ("dump.json", as_kubectl_json(&dump)),
        ("dump.yaml", as_yaml(&dump)?),
    ] {
        let mut explain = Command::new(binary);
        explain
            .args(["explain", inputs::PENDING, "-f"])
            .arg(keep(name, &text)?);
        let (times, _) = time(&mut explain, 1, "5000 nodes")?;
        report(
            &format!(
                "explain, {DUMP_NODES} nodes, {} of {name}",
                mib(text.len() as u64)
            ),
            times,
        );
    }
    scheduler::measure(binary).await
}

/// Ten Pods for each node, which take all its GPUs.
fn plan(binary: &Path, nodes: usize) -> Result<Samples> {
    let pods = 10 * nodes;
    let documents = inputs::workloads(pods).map(|it| as_yaml(&it));
    let text = documents.collect::<Result<Vec<_>>>()?.join("---\n");
    let mut plan = Command::new(binary);
    plan.args([
        "plan",
        "-o",
        "json",
        "--machine",
        &format!("dgx-h100:{nodes}"),
        "-f",
    ]);
    let (times, peak) = time(
        plan.arg(keep(&format!("{pods}-pods.yaml"), &text)?),
        0,
        "\"pods\"",
    )?;
    report(
        &format!("plan -o json, {pods} pods on {nodes} nodes"),
        &times,
    );
    report("its peak memory", mib(peak));
    Ok(times)
}

/// The times of a command, and its largest resident size. It must exit with `code`, and begin by saying `expected`.
fn time(command: &mut Command, code: i32, expected: &str) -> Result<(Samples, u64)> {
    let (mut times, mut peak) = (Samples::default(), 0);
    for _ in 0..RUNS {
        let began = Instant::now();
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let mut stdout = child.stdout.take().context("it has no output")?;
        let (mut chunk, mut head) = (Vec::new(), None);
        // A long report keeps the process alive until it has been read.
        while (&mut stdout).take(1 << 20).read_to_end(&mut chunk)? > 0 {
            peak = peak.max(high_water_mark(child.id()).unwrap_or(0));
            head.get_or_insert_with(|| String::from_utf8_lossy(&chunk).into_owned());
            chunk.clear();
        }
        let status = child.wait()?;
        times.0.push(began.elapsed());
        let head = head.unwrap_or_default();
        ensure!(
            status.code() == Some(code) && head.contains(expected),
            "{command:?} ended with {status}, and said: {head:.2000}"
        );
    }
    Ok((times, peak))
}

fn high_water_mark(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    Some(rest.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

fn keep(name: &str, text: &str) -> Result<PathBuf> {
    let folder = target_dir().join("bench");
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join(name), text)?;
    Ok(folder.join(name))
}

fn as_kubectl_json(value: &Value) -> String {
    let two_spaces = format!("{value:#}");
    let widen = |line: &str| format!("{}{line}\n", &line[..line.len() - line.trim_start().len()]);
    two_spaces.lines().map(widen).collect()
}

fn as_yaml(value: &Value) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(items)})
}
