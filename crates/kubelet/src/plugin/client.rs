//! The kubelet's side of the protocols.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use tonic::transport::{Channel, Endpoint};

use super::socket::{Layout, is_dead};
use super::wire::dra::dra_plugin_client::DraPluginClient;
use super::wire::dra::{Claim, Claims, Device};
use super::wire::registration::registration_client::RegistrationClient;
use super::wire::registration::{Empty, Outcome};
use super::wire::{DRA_V1, PLUGIN_KIND, health, health_v1, health_v1alpha1};
use super::{ClaimRef, DeviceHealth, PluginError, PreparedDevice};

const CALL_LIMIT: Duration = Duration::from_secs(45);

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a [`KubeletClient`] got no proper answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The kubelet's folder could not be searched.
    #[error(transparent)]
    Search(#[from] PluginError),
    /// No instance of this driver listens.
    #[error("no registration socket of the driver {0:?} is listening")]
    NoPlugin(String),
    /// A socket could not be dialled.
    #[error("cannot connect to {0:?}")]
    Connect(PathBuf, #[source] Cause),
    /// The named call failed as a whole.
    #[error("{0} failed")]
    Call(&'static str, #[source] Cause),
    /// The plugin said something that a kubelet would refuse.
    #[error("the plugin broke the protocol: {0}")]
    Protocol(String),
}

/// A version of the kubelet's health protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HealthVersion {
    /// That of kubelets 1.34 to 1.36.
    V1alpha1,
    /// The one that later kubelets prefer.
    V1,
}

/// Talks to a DRA plugin as the kubelet does. Clones share their connections.
#[derive(Clone, Debug)]
pub struct KubeletClient {
    registration: RegistrationClient<Channel>,
    dra: DraPluginClient<Channel>,
    endpoint: Channel,
}

impl KubeletClient {
    /// Finds a listening instance of the driver under `kubelet_dir`, asks for its endpoint,
    /// connects to that, and tells the plugin that it is registered.
    pub async fn register(kubelet_dir: &Path, driver_name: &str) -> Result<Self, ClientError> {
        let sockets = Layout::new(kubelet_dir, driver_name)?.registration_sockets()?;
        let socket = sockets
            .iter()
            .find(|socket| !is_dead(socket))
            .ok_or_else(|| ClientError::NoPlugin(driver_name.to_owned()))?;
        let mut registration =
            RegistrationClient::new(dial(socket, &path_as_authority(socket)).await?);
        let info = registration
            .get_info(Empty {})
            .await
            .map_err(failed("GetInfo"))?
            .into_inner();
        if info.kind != PLUGIN_KIND
            || info.name != driver_name
            || !info.versions.iter().any(|version| version == DRA_V1)
        {
            return Err(ClientError::Protocol(format!(
                "it does not offer DRA v1 for {driver_name:?}: {info:?}"
            )));
        }
        let endpoint = dial(Path::new(&info.endpoint), "localhost").await?;
        let dra = DraPluginClient::new(endpoint.clone());
        let client = Self {
            registration,
            dra,
            endpoint,
        };
        client.notify(Ok(())).await?;
        Ok(client)
    }

    /// Tells the plugin that it was registered, or why not.
    pub async fn notify(&self, outcome: Result<(), String>) -> Result<(), ClientError> {
        let outcome = Outcome {
            registered: outcome.is_ok(),
            error: outcome.err().unwrap_or_default(),
        };
        let reply = self
            .registration
            .clone()
            .notify_registration_status(outcome)
            .await;
        reply.map(drop).map_err(failed("NotifyRegistrationStatus"))
    }

    /// Prepares the claims in one call, and returns their results in the same order.
    pub async fn prepare(
        &self,
        claims: &[ClaimRef],
    ) -> Result<Vec<Result<Vec<PreparedDevice>, String>>, ClientError> {
        let reply = self
            .dra
            .clone()
            .node_prepare_resources(on_wire(claims))
            .await;
        let by_uid = reply
            .map_err(failed("NodePrepareResources"))?
            .into_inner()
            .by_uid;
        let device = |Device {
                          requests,
                          pool,
                          device,
                          cdi_ids,
                          share_id,
                      }| PreparedDevice {
            requests,
            pool,
            device,
            cdi_ids,
            share_id,
        };
        in_order(claims, &by_uid, |answer| {
            (
                answer.devices.iter().cloned().map(device).collect(),
                &answer.error,
            )
        })
    }

    /// Each list of devices that the plugin sends, until it stops.
    pub async fn watch_health(
        &self,
        version: HealthVersion,
    ) -> Result<BoxStream<'static, Result<Vec<DeviceHealth>, ClientError>>, ClientError> {
        use health_v1::dra_resource_health_client::DraResourceHealthClient as V1;
        use health_v1alpha1::dra_resource_health_client::DraResourceHealthClient as V1alpha1;

        const CALL: &str = "NodeWatchResources";
        let (endpoint, request) = (self.endpoint.clone(), health::Request {});
        let reply = match version {
            HealthVersion::V1 => V1::new(endpoint).node_watch_resources(request).await,
            HealthVersion::V1alpha1 => V1alpha1::new(endpoint).node_watch_resources(request).await,
        };
        let reports = reply.map_err(failed(CALL))?.into_inner().map(|report| {
            let devices = report.map_err(failed(CALL))?.devices;
            Ok(devices.into_iter().map(DeviceHealth::from_wire).collect())
        });
        Ok(reports.boxed())
    }

    /// Unprepares the claims in one call, and returns their results in the same order.
    pub async fn unprepare(
        &self,
        claims: &[ClaimRef],
    ) -> Result<Vec<Result<(), String>>, ClientError> {
        let reply = self
            .dra
            .clone()
            .node_unprepare_resources(on_wire(claims))
            .await;
        let by_uid = reply
            .map_err(failed("NodeUnprepareResources"))?
            .into_inner()
            .by_uid;
        in_order(claims, &by_uid, |answer| ((), &answer.error))
    }
}

async fn dial(socket: &Path, authority: &str) -> Result<Channel, ClientError> {
    let connect = async {
        let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display()))?;
        let origin = format!("http://{authority}").parse()?;
        Ok(endpoint
            .origin(origin)
            .timeout(CALL_LIMIT)
            .connect()
            .await?)
    };
    connect
        .await
        .map_err(|cause: Cause| ClientError::Connect(socket.to_owned(), cause))
}

/// The `:authority` that the kubelet sends to a registration socket.
fn path_as_authority(socket: &Path) -> String {
    let encode = |&byte: &u8| match byte {
        b'-' | b'.' | b'_' | b'@' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    socket
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .map(encode)
        .collect()
}

fn on_wire(claims: &[ClaimRef]) -> Claims {
    let claim = |ClaimRef {
                     namespace,
                     name,
                     uid,
                 }| Claim {
        namespace,
        uid,
        name,
    };
    Claims {
        claims: claims.iter().cloned().map(claim).collect(),
    }
}

/// Each claim's answer, which `split` takes apart into a value and an error message.
fn in_order<A, T>(
    claims: &[ClaimRef],
    by_uid: &HashMap<String, A>,
    split: impl Fn(&A) -> (T, &String),
) -> Result<Vec<Result<T, String>>, ClientError> {
    let result_of = |claim: &ClaimRef| {
        let answer = by_uid.get(&claim.uid).ok_or_else(|| {
            ClientError::Protocol(format!("it gave no answer for the claim {claim}"))
        })?;
        let (value, error) = split(answer);
        Ok(if error.is_empty() {
            Ok(value)
        } else {
            Err(error.clone())
        })
    };
    claims.iter().map(result_of).collect()
}

fn failed(call: &'static str) -> impl FnOnce(tonic::Status) -> ClientError {
    move |status| ClientError::Call(call, status.into())
}
