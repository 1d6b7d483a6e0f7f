//! When NVML is open, and when it is not.
//!
//! Whoever has it open keeps the driver from being unloaded. So a short-lived process reads the GPUs now and then,
//! and one that waits for errors runs only for the GPUs that claims hold, whose pods an upgrade must end anyway.

mod session;
mod state;

use std::collections::BTreeSet;
use std::time::Duration;

use numaloom_daemon::cluster::Backoff;
use numaloom_nvml::{Event, Message, Request};
use numaloom_placement::Grant;
use numaloom_topology::{Machine, PciAddress};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::assess::Facts;
use crate::config::Gpus;
use crate::node::Node;
use session::Session;
pub(super) use state::NvmlState;

/// How many rescans pass between readings. Without persistence mode a reading starts every GPU, which takes seconds.
const RESCANS_WHILE_WELL: u32 = 30;
const RESCANS_WHILE_UNWELL: u32 = 3;

/// What there is to ask about. A change prompts a reading.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Target {
    /// Only its GPUs and their driver.
    machine: Machine,
    settings: Gpus,
    rescan_period: Duration,
    paused_by: Option<String>,
}

impl Target {
    pub(super) fn of(facts: &Facts) -> Self {
        let mut target = Self {
            settings: facts.settings.gpus.clone(),
            rescan_period: facts.settings.rescan_period(),
            ..Self::default()
        };
        // The Node's labels choose the settings, and may say that an upgrade is under way.
        if facts.node.is_some() && target.settings.enabled {
            target.machine.gpus.clone_from(&facts.machine.gpus);
            (target.machine.nvidia_driver).clone_from(&facts.machine.nvidia_driver);
            target.paused_by = pause_label(facts);
        }
        target
    }
}

/// The label by which the GPU Operator has asked all users of the driver to leave.
pub(super) fn pause_label(facts: &Facts) -> Option<String> {
    let (key, value) = facts.node.as_ref()?.labels.iter().find(|(key, value)| {
        key.starts_with("nvidia.com/gpu.deploy.") && value.contains("paused-for-")
    })?;
    Some(format!("{key}={value}"))
}

/// The GPUs that NVML could tell about.
pub(super) fn subjects(machine: &Machine) -> impl Iterator<Item = PciAddress> {
    (machine.gpus.iter())
        .filter(|gpu| machine.nvidia_driver.is_some() && gpu.has_nvidia_driver())
        .map(|gpu| gpu.pci_address)
}

pub(super) async fn run(
    node: &Node,
    target: &watch::Sender<Target>,
    state: &watch::Sender<NvmlState>,
) {
    let monitor = Monitor {
        node,
        target,
        state,
        read_now: Notify::new(),
    };
    tokio::join!(monitor.keep_reading(), monitor.keep_watching());
}

struct Monitor<'a> {
    node: &'a Node,
    target: &'a watch::Sender<Target>,
    state: &'a watch::Sender<NvmlState>,
    read_now: Notify,
}

impl Monitor<'_> {
    fn update(&self, change: impl FnOnce(&mut NvmlState)) {
        self.state.send_if_modified(|state| {
            let before = state.clone();
            change(state);
            *state != before
        });
    }

    async fn keep_reading(&self) {
        let mut targets = self.target.subscribe();
        loop {
            let target = targets.borrow_and_update().clone();
            let Some(request) = Request::read(&target.machine) else {
                self.update(|state| (state.asked, state.read_problem) = ([].into(), None));
                let _ = targets.changed().await;
                continue;
            };
            self.read(&target, request).await;
            let is_well = self.state.borrow().is_well();
            let rescans = if is_well {
                RESCANS_WHILE_WELL
            } else {
                RESCANS_WHILE_UNWELL
            };
            tokio::select! {
                _ = targets.changed() => {}
                () = self.read_now.notified() => {}
                () = sleep(target.rescan_period * rescans) => {}
            }
        }
    }

    async fn read(&self, target: &Target, request: Request) {
        let began = Instant::now();
        let mut session = Session::new(target.settings.nvml_timeout());
        let mut targets = self.target.subscribe();
        let paused = async {
            let paused = targets.wait_for(|it| it.paused_by.is_some()).await.ok();
            paused
                .and_then(|it| it.paused_by.clone())
                .unwrap_or_default()
        };
        let answer = tokio::select! {
            biased;
            label = paused => Err(format!("NVML is left closed while the node has the label {label}")),
            answer = session.start(request) => answer,
        };
        self.update(|state| {
            state.asked = subjects(&target.machine).collect();
            match answer {
                Ok(Message::Read(readings)) => {
                    state.take_readings(readings, began, target.settings.recovery_time())
                }
                other => state.read_problem = other.err(),
            }
        });
        session.end().await;
    }

    /// Those GPUs are watched that a claim holds and that NVML could open.
    fn watch_request(&self) -> Option<Request> {
        let (target, state, ledger) = (
            self.target.borrow(),
            self.state.borrow(),
            self.node.ledger.borrow(),
        );
        let grants = ledger.holds().flat_map(|hold| &hold.grants);
        let held: BTreeSet<_> = (grants.filter_map(Grant::gpu))
            .filter(|grant| !grant.admin_access)
            .map(|grant| grant.pci_address)
            .collect();
        Request::watch(&target.machine, |gpu| {
            target.paused_by.is_none() && held.contains(&gpu) && state.readings.answers(gpu)
        })
    }

    async fn until_request_differs(&self, present: Option<&Request>) {
        let (mut target, mut state) = (self.target.subscribe(), self.state.subscribe());
        let mut ledger = self.node.ledger.subscribe();
        while self.watch_request().as_ref() == present {
            tokio::select! {
                _ = target.changed() => {}
                _ = state.changed() => {}
                _ = ledger.changed() => {}
            }
        }
    }

    async fn keep_watching(&self) {
        const LONGEST_PAUSE: Duration = Duration::from_secs(60);
        let fresh_backoff = || Backoff::up_to(LONGEST_PAUSE);
        let mut backoff = fresh_backoff();
        let mut last_failure = Instant::now();
        // NVML keeps no events, so a watcher stays until its successor is listening.
        let mut previous: Option<Session> = None;
        loop {
            let Some(request) = self.watch_request() else {
                previous = None;
                backoff = fresh_backoff();
                self.update(|state| state.watch_problem = None);
                self.until_request_differs(None).await;
                continue;
            };
            let mut session = Session::new(self.target.borrow().settings.nvml_timeout());
            let problem = tokio::select! {
                problem = self.watch(&mut session, request.clone(), &mut previous) => problem,
                () = self.until_request_differs(Some(&request)) => {
                    previous.get_or_insert(session);
                    continue;
                }
            };
            previous = None;
            self.update(|state| state.watch_problem = Some(problem));
            // The usual cause is a GPU that is lost.
            self.read_now.notify_one();
            session.end().await;
            // Events are lost during a pause, so failures that are far apart must not lengthen it.
            if last_failure.elapsed() > LONGEST_PAUSE {
                backoff = fresh_backoff();
            }
            backoff.pause().await;
            last_failure = Instant::now();
        }
    }

    /// Returns why it had to stop.
    async fn watch(
        &self,
        session: &mut Session,
        request: Request,
        previous: &mut Option<Session>,
    ) -> String {
        let mut next = session.start(request).await;
        for message in previous.take().into_iter().flat_map(Session::unread) {
            self.take(message);
        }
        loop {
            match next {
                Ok(message) => self.take(message),
                Err(problem) => return problem,
            }
            self.update(|state| state.watch_problem = None);
            next = session.next().await;
        }
    }

    fn take(&self, message: Message) {
        let Message::Event(gpu, event) = message else {
            return;
        };
        let Ok(gpu) = gpu.parse::<PciAddress>() else {
            return;
        };
        if matches!(event, Event::Xid(xid) if self.target.borrow().settings.ignored_xids.contains(&xid))
        {
            return tracing::debug!(%gpu, ?event, "passed over an application's error");
        }
        if (self.state).send_if_modified(|state| state.take_event(gpu, event, Instant::now())) {
            self.read_now.notify_one();
        }
    }
}
