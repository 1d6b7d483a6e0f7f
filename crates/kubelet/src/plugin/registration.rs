//! The service through which the kubelet learns of the plugin.

use std::path::Path;

use tokio::sync::watch;
use tonic::{Request, Response, Status};

use super::wire::registration::registration_server::{Registration, RegistrationServer};
use super::wire::registration::{Empty, Info, Outcome};
use super::wire::{DRA_V1, HEALTH_V1, HEALTH_V1ALPHA1, PLUGIN_KIND};

/// The kubelet's last word on a plugin. A kubelet that goes away says nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegistrationStatus {
    /// No kubelet has answered yet.
    Waiting,
    /// The kubelet accepted the plugin.
    Registered,
    /// The kubelet refused the plugin with this message. It tries again by itself.
    Failed(String),
}

pub(super) struct Service {
    info: Info,
    status: watch::Sender<RegistrationStatus>,
}

pub(super) fn service(
    driver_name: &str,
    endpoint: &Path,
    status: watch::Sender<RegistrationStatus>,
) -> RegistrationServer<Service> {
    let info = Info {
        kind: PLUGIN_KIND.to_owned(),
        name: driver_name.to_owned(),
        endpoint: endpoint.display().to_string(),
        versions: [DRA_V1, HEALTH_V1, HEALTH_V1ALPHA1]
            .map(str::to_owned)
            .into(),
    };
    RegistrationServer::new(Service { info, status })
}

#[tonic::async_trait]
impl Registration for Service {
    async fn get_info(&self, _: Request<Empty>) -> Result<Response<Info>, Status> {
        Ok(Response::new(self.info.clone()))
    }

    async fn notify_registration_status(
        &self,
        request: Request<Outcome>,
    ) -> Result<Response<Empty>, Status> {
        let outcome = request.into_inner();
        self.status.send_replace(if outcome.registered {
            RegistrationStatus::Registered
        } else {
            RegistrationStatus::Failed(outcome.error)
        });
        Ok(Response::new(Empty {}))
    }
}
