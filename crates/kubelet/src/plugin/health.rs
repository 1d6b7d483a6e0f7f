//! The stream from which the kubelet puts devices' health into pods' statuses.

use std::time::{Duration, SystemTime};

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use super::wire::health::{self as wire, Report, State};
use super::wire::{health_v1, health_v1alpha1};

/// The kubelet calls a device's health unknown 30 s after it last heard of it.
const RESEND_PERIOD: Duration = Duration::from_secs(10);

/// What a driver knows of one device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceHealth {
    /// The device's pool.
    pub pool: String,
    /// The device's name in its pool.
    pub device: String,
    /// Its health.
    pub health: Health,
}

/// Whether a device works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// It does.
    Healthy,
    /// It does not, for this reason. Older kubelets drop the reason.
    Unhealthy(String),
    /// The driver cannot tell.
    Unknown,
}

impl DeviceHealth {
    /// The health of `device` in `pool`.
    pub fn new(pool: impl Into<String>, device: impl Into<String>, health: Health) -> Self {
        Self {
            pool: pool.into(),
            device: device.into(),
            health,
        }
    }

    fn on_wire(&self, unix_seconds: i64) -> wire::Device {
        let (state, message) = match &self.health {
            Health::Healthy => (State::Healthy, String::new()),
            Health::Unhealthy(reason) => (State::Unhealthy, reason.clone()),
            Health::Unknown => (State::Unknown, String::new()),
        };
        let name = wire::Name {
            pool: self.pool.clone(),
            device: self.device.clone(),
        };
        wire::Device {
            name: Some(name),
            state: state.into(),
            unix_seconds,
            message,
        }
    }

    pub(super) fn from_wire(device: wire::Device) -> Self {
        let health = match device.state() {
            State::Healthy => Health::Healthy,
            State::Unhealthy => Health::Unhealthy(device.message),
            State::Unknown => Health::Unknown,
        };
        let name = device.name.unwrap_or_default();
        Self::new(name.pool, name.device, health)
    }
}

type Reports = BoxStream<'static, Result<Report, Status>>;

#[derive(Clone)]
pub(super) struct Service {
    pub(super) devices: watch::Receiver<Vec<DeviceHealth>>,
    /// A stream that stayed open would hold up the server's shutdown.
    pub(super) stopped: watch::Receiver<()>,
}

impl Service {
    fn reports(&self) -> Reports {
        let mut first = self.clone();
        first.devices.mark_changed();
        let next = |mut service: Self| async move {
            tokio::select! {
                _ = service.stopped.changed() => return None,
                Ok(()) = service.devices.changed() => {}
                () = tokio::time::sleep(RESEND_PERIOD) => {}
            }
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let now = now.as_secs().try_into().unwrap_or_default();
            let devices = (service.devices.borrow_and_update().iter())
                .map(|device| device.on_wire(now))
                .collect();
            Some((Ok(Report { devices }), service))
        };
        stream::unfold(first, next).boxed()
    }
}

#[tonic::async_trait]
impl health_v1::dra_resource_health_server::DraResourceHealth for Service {
    type NodeWatchResourcesStream = Reports;

    async fn node_watch_resources(
        &self,
        _: Request<wire::Request>,
    ) -> Result<Response<Reports>, Status> {
        Ok(Response::new(self.reports()))
    }
}

#[tonic::async_trait]
impl health_v1alpha1::dra_resource_health_server::DraResourceHealth for Service {
    type NodeWatchResourcesStream = Reports;

    async fn node_watch_resources(
        &self,
        _: Request<wire::Request>,
    ) -> Result<Response<Reports>, Status> {
        Ok(Response::new(self.reports()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_unchanged_list_is_sent_again_before_the_kubelet_forgets_it() {
        let list = vec![DeviceHealth::new("pool", "a", Health::Healthy)];
        let ((_devices, devices), (_running, stopped)) = (watch::channel(list), watch::channel(()));
        let mut reports = Service { devices, stopped }.reports();
        for _ in 0..3 {
            let report = tokio::time::timeout(Duration::from_secs(29), reports.next()).await;
            assert_eq!(report.unwrap().unwrap().unwrap().devices.len(), 1);
        }
    }
}
