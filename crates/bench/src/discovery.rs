//! `numaloom topology -o json` beside hwloc's `lstopo`, as whole processes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use numaloom_testbed::{setup, shared_machines};

use crate::{Samples, report};

const MACHINE: &str = "intel-2s-icelake-openshift";
const WARM_UP: usize = 10;
const RUNS: usize = 200;

pub(crate) fn measure(binary: &Path) -> Result<()> {
    let snapshot = shared_machines()
        .into_iter()
        .find(|machine| machine.name == MACHINE);
    let (name, root) = snapshot.map_or(("this machine", "/".into()), |machine| {
        (MACHINE, machine.root)
    });

    let mut ours = Command::new(binary);
    ours.args(["topology", "-o", "json", "--root"]).arg(&root);
    let mut theirs = Command::new(setup::lstopo()?);
    theirs
        .args(["--of", "xml", "--if", "fsroot", "--input"])
        .arg(&root);

    // They take turns, so that a busy moment slows both.
    let mut samples = [Samples::default(), Samples::default()];
    for run in 0..WARM_UP + RUNS {
        for (command, samples) in [&mut ours, &mut theirs].into_iter().zip(&mut samples) {
            let began = Instant::now();
            let status = command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()?;
            ensure!(status.success(), "{command:?} ended with {status}");
            samples.0.extend((run >= WARM_UP).then(|| began.elapsed()));
        }
    }
    let [ours, theirs] = samples;
    report(&format!("topology -o json, {name}"), &ours);
    report("lstopo --of xml, the same machine", &theirs);
    report(
        "lstopo's median over ours",
        format!("{:.1}", theirs.percentile(50) / ours.percentile(50)),
    );
    Ok(())
}
