//! The DRA service: each call's claims, handed one by one to a driver.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{oneshot, watch};
use tonic::{Request, Response, Status};

use super::wire::dra::dra_plugin_server::{DraPlugin, DraPluginServer};
use super::wire::dra::{Claim, Claims, Device, PrepareReply, Prepared, UnprepareReply, Unprepared};

/// What a driver does for the kubelet.
///
/// Different claims are worked on concurrently, and calls for one claim run in the order in which
/// they came. A call runs to its end even if the kubelet hangs up, which it does after 45 s. The
/// kubelet then repeats it, so both methods must be idempotent.
pub trait DraDriver: Send + Sync + 'static {
    /// Makes a claim's devices ready. An error is shown in the pod's events.
    fn prepare(
        &self,
        claim: ClaimRef,
    ) -> impl Future<Output = Result<Vec<PreparedDevice>, String>> + Send;

    /// Undoes [`prepare`](Self::prepare). It must succeed for a claim that was never prepared, or
    /// the pod stays Terminating.
    fn unprepare(&self, claim: ClaimRef) -> impl Future<Output = Result<(), String>> + Send;
}

/// All that the kubelet says of a ResourceClaim. It prints as `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ClaimRef {
    /// The claim's namespace.
    pub namespace: String,
    /// The claim's name, which a later claim may take again.
    pub name: String,
    /// The claim's UID.
    pub uid: String,
}

impl ClaimRef {
    /// Names a claim.
    pub fn new(
        namespace: impl Into<String>,
        name: impl Into<String>,
        uid: impl Into<String>,
    ) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            uid: uid.into(),
        }
    }
}

impl fmt::Display for ClaimRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}/{}",
            self.namespace.escape_debug(),
            self.name.escape_debug()
        )
    }
}

/// One allocated device, ready for containers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PreparedDevice {
    /// The claim's requests that it serves. With none, every container that names the claim gets it.
    pub requests: Vec<String>,
    /// The device's pool.
    pub pool: String,
    /// The device's name in its pool.
    pub device: String,
    /// The fully qualified CDI devices that the runtime is to add.
    pub cdi_ids: Vec<String>,
    /// Which share of a shareable device this is. Kubelets before 1.35 ignore it.
    pub share_id: Option<String>,
}

impl PreparedDevice {
    /// A device with no requests, CDI devices or share yet.
    pub fn new(pool: impl Into<String>, device: impl Into<String>) -> Self {
        Self {
            pool: pool.into(),
            device: device.into(),
            ..Self::default()
        }
    }
}

pub(super) struct Service<D> {
    driver: Arc<D>,
    work: watch::Sender<()>,
    /// By claim UID: closes when the latest call for that claim has ended.
    latest: Mutex<HashMap<String, oneshot::Receiver<()>>>,
}

pub(super) fn service<D: DraDriver>(
    driver: Arc<D>,
    work: watch::Sender<()>,
) -> DraPluginServer<Service<D>> {
    DraPluginServer::new(Service {
        driver,
        work,
        latest: Mutex::default(),
    })
}

impl<D: DraDriver> Service<D> {
    /// Runs `job` for each claim in a task of its own, which outlives a cancelled call.
    async fn for_each_claim<T, F>(
        &self,
        claims: Claims,
        job: impl Fn(Arc<D>, ClaimRef) -> F,
    ) -> Vec<(String, Result<T, String>)>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, String>> + Send + 'static,
    {
        let mut tasks = Vec::new();
        for Claim {
            namespace,
            uid,
            name,
        } in claims.claims
        {
            let (previous, ended) = self.join_queue(&uid);
            let in_progress = (ended, self.work.subscribe());
            let job = job(
                Arc::clone(&self.driver),
                ClaimRef::new(namespace, name, &uid),
            );
            let task = tokio::spawn(async move {
                let _in_progress = in_progress;
                if let Some(previous) = previous {
                    let _ = previous.await;
                }
                job.await
            });
            tasks.push((uid, task));
        }
        let mut results = Vec::new();
        for (uid, task) in tasks {
            let result = match task.await {
                // On the wire an empty message means success.
                Ok(Err(message)) if message.is_empty() => {
                    Err("the driver failed and gave no reason".to_owned())
                }
                Ok(result) => result,
                Err(error) => Err(format!("the driver failed: {error}")),
            };
            results.push((uid, result));
        }
        results
    }

    /// Returns the end of the call to wait for, and a sender to drop when this call has ended.
    /// Without this an unprepare could overtake a prepare that the kubelet gave up on.
    fn join_queue(&self, uid: &str) -> (Option<oneshot::Receiver<()>>, oneshot::Sender<()>) {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.retain(|_, call| call.try_recv() == Err(oneshot::error::TryRecvError::Empty));
        let (ended, end) = oneshot::channel();
        (latest.insert(uid.to_owned(), end), ended)
    }
}

#[tonic::async_trait]
impl<D: DraDriver> DraPlugin for Service<D> {
    async fn node_prepare_resources(
        &self,
        request: Request<Claims>,
    ) -> Result<Response<PrepareReply>, Status> {
        let job = |driver: Arc<D>, claim| async move { driver.prepare(claim).await };
        let results = self.for_each_claim(request.into_inner(), job).await;
        let by_uid = results
            .into_iter()
            .map(|(uid, result)| (uid, prepared(result)))
            .collect();
        Ok(Response::new(PrepareReply { by_uid }))
    }

    async fn node_unprepare_resources(
        &self,
        request: Request<Claims>,
    ) -> Result<Response<UnprepareReply>, Status> {
        let job = |driver: Arc<D>, claim| async move { driver.unprepare(claim).await };
        let results = self.for_each_claim(request.into_inner(), job).await;
        let by_uid = results
            .into_iter()
            .map(|(uid, result)| {
                (
                    uid,
                    Unprepared {
                        error: result.err().unwrap_or_default(),
                    },
                )
            })
            .collect();
        Ok(Response::new(UnprepareReply { by_uid }))
    }
}

fn prepared(result: Result<Vec<PreparedDevice>, String>) -> Prepared {
    let on_wire = |PreparedDevice {
                       requests,
                       pool,
                       device,
                       cdi_ids,
                       share_id,
                   }| Device {
        requests,
        pool,
        device,
        cdi_ids,
        share_id,
    };
    match result {
        Ok(devices) => Prepared {
            devices: devices.into_iter().map(on_wire).collect(),
            error: String::new(),
        },
        Err(error) => Prepared {
            devices: Vec::new(),
            error,
        },
    }
}
