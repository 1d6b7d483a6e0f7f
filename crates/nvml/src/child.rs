//! The process that has the library loaded.

use std::io::{self, Write};
use std::{process, thread};

use crate::library::{Code, Device, EVENT_DOUBLE_BIT_ECC, EVENT_XID, Nvml};
use crate::message::{Facts, MigFacts};
use crate::{Event, Fault, Message, Reading, Request};

const WAIT_MILLISECONDS: u32 = 1000;

/// Does what a [`Probe`](crate::Probe) has asked this process for, and ends it.
pub fn run_probe(request: &str) -> ! {
    // The pipe closes however the parent ends, and no orphan may keep the driver in use.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1);
    });
    let outcome = serde_json::from_str(request)
        .map_err(|error| format!("the request is invalid: {error}"))
        .and_then(|request: Request| {
            let nvml = Nvml::load(&request.library)?;
            if request.watch {
                watch(&nvml, &request.gpus)
            } else {
                read(&nvml, &request.gpus).map(|readings| say(&Message::Read(readings)))
            }
        });
    if let Err(problem) = &outcome {
        say(&Message::Failed(problem.clone()));
    }
    process::exit(outcome.is_err().into())
}

/// It begins a line of its own, in case the library has printed something.
fn say(message: &Message) {
    let line = serde_json::to_string(message).unwrap_or_default();
    if writeln!(io::stdout(), "\n{line}").is_err() {
        process::exit(1);
    }
}

fn read(nvml: &Nvml, addresses: &[String]) -> Result<Vec<Reading>, String> {
    let devices: Vec<_> = addresses.iter().map(|it| (it, nvml.device(it))).collect();
    let reading = |(address, device): &(&String, Result<Device, Code>)| {
        let (fault, facts) = match device.and_then(|device| answering(device)) {
            Ok(device) => (fault(&device), Some(facts(&device, address, &devices))),
            // That is our fault, and not the GPU's.
            Err(code @ (Code::NO_PERMISSION | Code::OPERATING_SYSTEM)) => {
                return Err(format!("NVML cannot open GPU {address}: {code}"));
            }
            Err(code) => (Some(silent_fault(code)), None),
        };
        Ok(Reading {
            address: (*address).clone(),
            fault,
            facts,
        })
    };
    devices.iter().map(reading).collect()
}

/// A handle and a name may come from the driver's cache. The memory in use does not.
fn answering(device: Device) -> Result<Device, Code> {
    match device.memory_bytes() {
        Err(code @ (Code::GPU_IS_LOST | Code::RESET_REQUIRED)) => Err(code),
        _ => Ok(device),
    }
}

/// What is wrong with a GPU that answers only with `code`.
fn silent_fault(code: Code) -> Fault {
    match code {
        Code::GPU_IS_LOST => Fault::Lost,
        Code::RESET_REQUIRED => Fault::ResetRequired,
        _ => Fault::Unusable,
    }
}

fn fault(device: &Device) -> Option<Fault> {
    if device.has_failed_remap() == Ok(true) {
        return Some(Fault::RemapFailed);
    }
    match device.needs_recovery() {
        // It knows whether an ECC error was contained.
        Ok(needed) => needed.then_some(Fault::ResetRequired),
        Err(_) => (device.uncorrected_errors().is_ok_and(|count| count > 0))
            .then_some(Fault::UncorrectableEcc),
    }
}

fn facts(device: &Device, address: &str, all: &[(&String, Result<Device, Code>)]) -> Facts {
    let peers = all.iter().filter(|(other_address, other)| {
        *other_address != address
            && other.and_then(|other| device.has_nvlink_to(&other)) == Ok(true)
    });
    let instance = |instance: &Device| {
        Some(MigFacts {
            gpu_instance: instance.gpu_instance().ok()?,
            compute_instance: instance.compute_instance().ok()?,
            uuid: instance.uuid().ok(),
            name: instance.name().ok(),
            memory_bytes: instance.memory_bytes().ok(),
        })
    };
    let instances = || {
        device
            .mig_instances()
            .iter()
            .flatten()
            .filter_map(instance)
            .collect()
    };
    Facts {
        uuid: device.uuid().ok(),
        name: device.name().ok(),
        memory_bytes: device.memory_bytes().ok(),
        near_nodes: device.near_nodes().unwrap_or_default(),
        memory_node: device.memory_node().ok(),
        peers: peers.map(|(address, _)| (*address).clone()).collect(),
        mig: (device.is_in_mig_mode() == Ok(true)).then(instances),
    }
}

fn watch(nvml: &Nvml, addresses: &[String]) -> Result<(), String> {
    let failed = |code| format!("cannot wait for NVML's events: {code}");
    let events = nvml.event_set().map_err(failed)?;
    let mut devices = Vec::new();
    let mut refusal = None;
    for address in addresses {
        let added = nvml.device(address).and_then(|device| {
            events.add(&device, EVENT_XID | EVENT_DOUBLE_BIT_ECC)?;
            devices.push((address, device));
            Ok(())
        });
        // One GPU that has no events must not hide the others'.
        refusal = refusal.or(added.err());
    }
    if let Some(code) = refusal.filter(|_| devices.is_empty()) {
        return Err(failed(code));
    }
    let mut answering_devices = devices.clone();
    loop {
        say(&Message::Watching);
        let Some(raw) = events.wait(WAIT_MILLISECONDS).map_err(failed)? else {
            // A GPU that falls off the bus may not get to send an event.
            answering_devices.retain(|(address, device)| {
                let Err(code) = answering(*device) else {
                    return true;
                };
                say(&Message::Event(
                    (*address).clone(),
                    Event::Fault(silent_fault(code)),
                ));
                false
            });
            continue;
        };
        let event = match raw.kind {
            EVENT_XID => Event::Xid(raw.data),
            EVENT_DOUBLE_BIT_ECC => Event::Fault(Fault::UncorrectableEcc),
            _ => continue,
        };
        if let Some((address, _)) = devices.iter().find(|(_, device)| raw.is_of(device)) {
            say(&Message::Event((*address).clone(), event));
        }
    }
}
