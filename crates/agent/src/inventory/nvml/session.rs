//! One probe process, with a deadline on each of its answers.

use std::time::Duration;

use numaloom_nvml::{Message, Probe, Request};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::node::blocking;

/// A storm of events waits in the probe, and not in our memory.
const QUEUE_LENGTH: usize = 64;

pub(super) struct Session {
    patience: Duration,
    running: Option<(Probe, mpsc::Receiver<Message>)>,
}

impl Session {
    pub(super) fn new(patience: Duration) -> Self {
        Self {
            patience,
            running: None,
        }
    }

    /// Returns the first message.
    pub(super) async fn start(&mut self, request: Request) -> Result<Message, String> {
        let (sender, messages) = mpsc::channel(QUEUE_LENGTH);
        let deliver = move |message| drop(sender.blocking_send(message));
        let probe = blocking(move || Probe::start(&request, deliver)).await;
        let probe = probe.map_err(|error| format!("cannot start a process for NVML: {error}"))?;
        self.running = Some((probe, messages));
        self.next().await
    }

    pub(super) async fn next(&mut self) -> Result<Message, String> {
        let ended = || "the process that loaded NVML has ended".to_owned();
        let (_, messages) = self.running.as_mut().ok_or_else(ended)?;
        match timeout(self.patience, messages.recv()).await {
            Ok(Some(Message::Failed(problem))) => Err(problem),
            Ok(message) => message.ok_or_else(ended),
            Err(_) => Err(format!("NVML did not answer within {:?}", self.patience)),
        }
    }

    /// Kills it, and gives what it had said.
    pub(super) fn unread(self) -> impl Iterator<Item = Message> {
        let mut messages = self.running.map(|(_, messages)| messages);
        std::iter::from_fn(move || messages.as_mut()?.try_recv().ok())
    }

    /// Kills it and waits until it is gone, so that processes which are stuck in the driver cannot pile up.
    pub(super) async fn end(self) {
        if let Some((probe, mut messages)) = self.running {
            drop(probe);
            while messages.recv().await.is_some() {}
        }
    }
}
