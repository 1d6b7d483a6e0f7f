//! Answers that the guest's kubelet cannot be made to give. The guest tests cover the real one.

use std::sync::atomic::{AtomicU32, Ordering};

use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status};

use super::wire::pod_resources_lister_server::{PodResourcesLister, PodResourcesListerServer};
use super::*;

/// A kubelet with one container, which does not serve `GetAllocatableResources`.
struct OldKubelet(wire::Container);

#[tonic::async_trait]
impl PodResourcesLister for OldKubelet {
    async fn list(&self, _: Request<wire::Nothing>) -> Result<Response<wire::Pods>, Status> {
        let pods = vec![wire::Pod {
            containers: vec![self.0.clone()],
            ..wire::Pod::default()
        }];
        Ok(Response::new(wire::Pods { pods }))
    }

    async fn get_allocatable_resources(
        &self,
        _: Request<wire::Nothing>,
    ) -> Result<Response<wire::Allocatable>, Status> {
        Err(Status::unimplemented(""))
    }
}

/// A kubelet at its rate limit, which refuses two calls in three.
#[derive(Default)]
struct BusyKubelet(AtomicU32);

impl BusyKubelet {
    fn answer<T: Default>(&self) -> Result<Response<T>, Status> {
        match self.0.fetch_add(1, Ordering::Relaxed) % 3 {
            2 => Ok(Response::new(T::default())),
            _ => Err(Status::resource_exhausted("")),
        }
    }
}

#[tonic::async_trait]
impl PodResourcesLister for BusyKubelet {
    async fn list(&self, _: Request<wire::Nothing>) -> Result<Response<wire::Pods>, Status> {
        self.answer()
    }

    async fn get_allocatable_resources(
        &self,
        _: Request<wire::Nothing>,
    ) -> Result<Response<wire::Allocatable>, Status> {
        self.answer()
    }
}

async fn read(kubelet: impl PodResourcesLister) -> Result<PodResources, PodResourcesError> {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("kubelet.sock");
    let connections = UnixListenerStream::new(UnixListener::bind(&socket).unwrap());
    let service = PodResourcesListerServer::new(kubelet);
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, connections));
    PodResources::read(&socket).await
}

#[tokio::test]
async fn a_device_on_node_minus_one_has_no_node() {
    let on = |id| wire::Devices {
        resource: "example.com/nic".into(),
        ids: vec!["a".into()],
        topology: Some(wire::Topology {
            nodes: vec![wire::NumaNode { id }],
        }),
    };
    let container = wire::Container {
        devices: vec![on(-1), on(1)],
        ..wire::Container::default()
    };
    let answer = read(OldKubelet(container)).await.unwrap();
    let devices = answer.containers().flat_map(|has| &has.devices);
    let nodes = Vec::from_iter(devices.map(|device| device.numa_nodes.to_string()));
    assert_eq!(nodes, ["", "1"]);
    assert_eq!(answer.allocatable, None);
}

#[tokio::test]
async fn an_impossible_cpu_spoils_the_answer() {
    for cpu in [-1, 1 << 31] {
        let container = wire::Container {
            cpus: vec![2, cpu],
            ..wire::Container::default()
        };
        let error = read(OldKubelet(container)).await.unwrap_err();
        assert!(error.source.to_string().starts_with(&cpu.to_string()));
    }
}

#[tokio::test]
async fn a_call_over_the_rate_limit_is_made_again() {
    let answer = read(BusyKubelet::default()).await.unwrap();
    assert_eq!(answer.allocatable, Some(ManagedResources::default()));
}
