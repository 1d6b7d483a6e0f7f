//! Adds what NVML knows, and warns of what it finds wrong.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use numaloom_nvml::{Message, Probe, Readings, Request};
use numaloom_topology::Machine;

use crate::output;

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn describe(machine: &mut Machine) {
    let readings = match Request::read(machine).as_ref().map(read) {
        Some(Ok(readings)) => readings,
        Some(Err(error)) => {
            return output::warning(&error.context("NVIDIA GPUs are shown without NVML"));
        }
        None => return,
    };
    readings.describe(machine);
    for address in machine.gpus.iter().map(|gpu| gpu.pci_address) {
        if let Some(fault) = readings.fault(address) {
            output::warning(&anyhow!("GPU {address} is unhealthy: {fault}"));
        }
    }
}

fn read(request: &Request) -> Result<Readings> {
    let (sender, messages) = mpsc::channel();
    let _probe = Probe::start(request, move |message| drop(sender.send(message)))
        .context("cannot start a process")?;
    let mut readings = Readings::default();
    match messages.recv_timeout(PATIENCE) {
        Ok(Message::Read(answer)) => readings.update(answer),
        Ok(Message::Failed(problem)) => bail!(problem),
        _ => bail!("it did not answer within {PATIENCE:?}"),
    }
    Ok(readings)
}
