//! What NVML has told us, and when an error stops counting. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use numaloom_nvml::{Event, Fault, Reading, Readings};
use numaloom_topology::PciAddress;
use tokio::time::Instant;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::inventory) struct NvmlState {
    pub(in crate::inventory) readings: Readings,
    /// The GPUs that NVML has been asked about, whatever came of it.
    pub(in crate::inventory) asked: BTreeSet<PciAddress>,
    /// Each GPU's first error that still counts, and the time of its latest. Later ones mostly follow from the first.
    events: BTreeMap<PciAddress, (Event, Instant)>,
    pub(super) read_problem: Option<String>,
    pub(super) watch_problem: Option<String>,
}

impl NvmlState {
    pub(in crate::inventory) fn problem(&self) -> Option<&str> {
        (self.read_problem.as_deref()).or(self.watch_problem.as_deref())
    }

    /// What is wrong with a GPU: as a taint's value, and in words.
    pub(in crate::inventory) fn fault(&self, gpu: PciAddress) -> Option<(String, String)> {
        let standing = |fault: Fault| (fault.name().to_owned(), fault.to_string());
        match self.events.get(&gpu) {
            Some((Event::Xid(xid), _)) => {
                Some((format!("xid-{xid}"), format!("it has reported XID {xid}")))
            }
            Some((Event::Fault(fault), _)) => Some(standing(*fault)),
            None => self.readings.fault(gpu).map(standing),
        }
    }

    pub(super) fn is_well(&self) -> bool {
        self.read_problem.is_none() && self.asked.iter().all(|gpu| self.fault(*gpu).is_none())
    }

    /// Returns whether the GPU had no error before.
    pub(super) fn take_event(&mut self, gpu: PciAddress, event: Event, now: Instant) -> bool {
        let first = self.events.get(&gpu).map(|(first, _)| *first);
        self.events.insert(gpu, (first.unwrap_or(event), now));
        first.is_none()
    }

    /// Nothing announces a recovery. An error ends when its GPU has been `quiet` and is then found in order.
    pub(super) fn take_readings(
        &mut self,
        readings: Vec<Reading>,
        began: Instant,
        quiet: Duration,
    ) {
        self.readings.update(readings);
        self.read_problem = None;
        self.events.retain(|gpu, (_, latest)| {
            began < *latest + quiet
                || !self.asked.contains(gpu)
                || self.readings.fault(*gpu).is_some()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_lasts_until_its_gpu_has_been_quiet_and_is_found_in_order() {
        let (gpu, start, quiet) = (
            PciAddress::default(),
            Instant::now(),
            Duration::from_secs(300),
        );
        let mut state = NvmlState {
            asked: [gpu].into(),
            ..NvmlState::default()
        };
        assert!(state.take_event(gpu, Event::Xid(119), start));
        assert!(!state.take_event(gpu, Event::Xid(154), start + quiet / 2));
        let mut cause_after = |time, fault: Option<Fault>| {
            let reading = serde_json::json!([{"address": gpu.to_string(), "fault": fault}]);
            state.take_readings(
                serde_json::from_value(reading).unwrap(),
                start + time,
                quiet,
            );
            state.fault(gpu).map(|(cause, _)| cause)
        };
        assert_eq!(cause_after(quiet, None).as_deref(), Some("xid-119"));
        assert_eq!(
            cause_after(quiet * 2, Some(Fault::ResetRequired)).as_deref(),
            Some("xid-119")
        );
        assert_eq!(cause_after(quiet * 2, None), None);
    }
}
