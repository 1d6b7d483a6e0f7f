use std::cell::RefCell;

use bytes::Bytes;
use prost::Message as _;
use tokio::io::{DuplexStream, duplex};

use super::*;
use crate::api::calls::PLUGIN_SERVICE;
use crate::testing::{Connection, Runtime};
use crate::transport::{Message, RUNTIME_READ_LIMIT};
use crate::ttrpc::{Code, Status};
use crate::{
    Container, ContainerAdjustment, ContainerState, ContainerUpdate, Event, LinuxResources,
    PodSandbox, RuntimeInfo,
};

/// Notes each call. A container's name tells it how to misbehave.
#[derive(Default)]
struct Recorder(RefCell<Vec<String>>);

fn pin(id: &str, cpus: &str) -> ContainerUpdate {
    ContainerUpdate::new(id).set_cpus(cpus).clone()
}

impl Plugin for Recorder {
    fn configure(&self, runtime: &RuntimeInfo) {
        self.0
            .borrow_mut()
            .push(format!("configure {}", runtime.name));
    }

    fn synchronize(
        &self,
        pods: Vec<PodSandbox>,
        containers: Vec<Container>,
    ) -> Result<Vec<ContainerUpdate>, String> {
        self.0
            .borrow_mut()
            .push(format!("synchronize {} {}", pods.len(), containers.len()));
        if containers
            .iter()
            .any(|container| container.name == "refuse")
        {
            return Err("not ready".into());
        }
        Ok(containers
            .iter()
            .map(|container| pin(&container.id, "0-3"))
            .collect())
    }

    fn create_container(
        &self,
        pod: &PodSandbox,
        container: &Container,
    ) -> Result<(ContainerAdjustment, Vec<ContainerUpdate>), String> {
        let mut adjustment = ContainerAdjustment::default();
        adjustment
            .set_cpus("4-5")
            .set_mems("1")
            .set_cpu_quota(-1)
            .set_hugepage_limit("2MB", 0)
            .add_env("POD", &pod.uid);
        let updates = match container.name.as_str() {
            "refuse" => return Err("no CPUs".into()),
            "huge" => vec![pin("other", &"0".repeat(5 << 20))],
            "itself" => vec![pin(&container.id, "0")],
            "twice" => vec![pin("other", "0"), pin("other", "0")],
            _ => vec![pin("other", "0-3")],
        };
        Ok((adjustment, updates))
    }

    fn update_container(
        &self,
        _: &PodSandbox,
        container: &Container,
        requested: &LinuxResources,
    ) -> Result<Vec<ContainerUpdate>, String> {
        let mut update = ContainerUpdate::new(&container.id);
        if requested.cpu_quota().is_some() {
            update.set_cpu_quota(-1);
        }
        Ok(vec![update])
    }

    fn stop_container(
        &self,
        _: &PodSandbox,
        _: &Container,
    ) -> Result<Vec<ContainerUpdate>, String> {
        Ok(vec![pin("other", "0-5")])
    }

    fn event(&self, event: Event, pod: &PodSandbox, container: Option<&Container>) {
        let container = container.map_or("-", |container| &container.name);
        self.0
            .borrow_mut()
            .push(format!("{event:?} {} {container}", pod.name));
    }
}

fn registration() -> Registration {
    Registration::new(
        "test",
        5,
        Event::ALL
            .into_iter()
            .filter(|event| *event != Event::StartContainer),
    )
}

fn pod() -> PodSandbox {
    PodSandbox::new("sandbox", "default", "web", "uid-1")
}

fn container(name: &str) -> Container {
    Container::new("id", "sandbox", name)
}

/// Runs `script` as the runtime. Returns why the plugin ended, and what it saw.
async fn with_runtime(script: impl AsyncFnOnce(Connection)) -> (Error, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("nri.sock");
    let runtime = Runtime::listen(&socket).unwrap();
    let (plugin, registration) = (Recorder::default(), registration());
    let (end, ()) = tokio::join!(serve(&socket, &registration, &plugin), async {
        script(runtime.accept().await.unwrap()).await
    });
    (end, plugin.0.take())
}

/// Like `with_runtime`, but `script` writes its own messages, which go one byte at a time.
async fn with_raw_peer(script: impl AsyncFnOnce(Transport<DuplexStream>)) -> Error {
    let (ours, theirs) = duplex(1);
    let (plugin, registration) = (Recorder::default(), registration());
    let (Err(end), ()) = tokio::join!(run(ours, &registration, &plugin), async {
        let mut peer = Transport::new(theirs, RUNTIME_READ_LIMIT);
        let hello = peer.receive().await.unwrap();
        assert_eq!((hello.channel, hello.stream), (Channel::Runtime, 1));
        assert_eq!(hello.body, &b"\x0a\x1cnri.pkg.api.v1alpha1.Runtime\x12\x0eRegisterPlugin\x1a\x0a\x0a\x04test\x12\x0205"[..]);
        script(peer).await;
    });
    end
}

async fn raw_call(
    peer: &mut Transport<DuplexStream>,
    service: &str,
    method: &str,
    payload: &'static [u8],
) -> Response {
    let request = Request {
        service: service.into(),
        method: method.into(),
        payload: payload.into(),
    };
    peer.send(&request.to_message(Channel::Plugin, 3))
        .await
        .unwrap();
    decode(peer.receive().await.unwrap().body).unwrap()
}

#[tokio::test]
async fn a_container_is_adjusted_updated_and_stopped() {
    let (end, seen) = with_runtime(async |mut runtime| {
        assert_eq!(*runtime.registration(), registration());
        assert_eq!(runtime.synchronize(&[], &[]).await.unwrap(), []);
        let (pod, main) = (pod(), container("main"));
        let (adjusted, updates) = runtime.create_container(&pod, &main).await.unwrap();
        assert_eq!(
            (adjusted.cpus(), adjusted.mems(), adjusted.cpu_quota()),
            (Some("4-5"), Some("1"), Some(-1))
        );
        assert_eq!(
            (adjusted.hugepage_limit("2MB"), adjusted.memory_limit()),
            (Some(0), None)
        );
        assert_eq!(adjusted.env[0].value, "uid-1");
        assert_eq!(updates, [pin("other", "0-3")]);

        let mut requested = LinuxResources::default();
        assert_eq!(
            runtime
                .update_container(&pod, &main, &requested)
                .await
                .unwrap(),
            [],
            "an empty update was sent"
        );
        requested.set_cpu_quota(50_000);
        assert_eq!(
            runtime
                .update_container(&pod, &main, &requested)
                .await
                .unwrap()[0]
                .cpu_quota(),
            Some(-1)
        );
        assert_eq!(
            runtime.stop_container(&pod, &main).await.unwrap(),
            [pin("other", "0-5")]
        );

        runtime
            .event(Event::StartContainer, &pod, Some(&main))
            .await
            .unwrap();
        runtime
            .event(Event::RemoveContainer, &pod, Some(&main))
            .await
            .unwrap();
        runtime
            .state_change(Event::RemoveContainer, &pod, Some(&main))
            .await
            .unwrap();
        runtime
            .event(Event::StopPodSandbox, &pod, None)
            .await
            .unwrap();
        runtime.shutdown().await.unwrap();
    })
    .await;
    assert!(matches!(end, Error::Shutdown), "{end}");
    assert_eq!(
        seen,
        [
            "configure stand-in",
            "synchronize 0 0",
            "RemoveContainer web main",
            "RemoveContainer web main",
            "StopPodSandbox web -"
        ]
    );
}

#[tokio::test]
async fn five_hundred_containers_in_parts_are_seen_once_and_the_long_reply_arrives() {
    let (end, seen) = with_runtime(async |mut runtime| {
        let containers: Vec<_> = (0..500)
            .map(|n| Container::new(format!("{n:064}"), "sandbox", "main"))
            .collect();
        let updates = runtime
            .synchronize_in_parts(&vec![pod(); 110], &containers, 37)
            .await
            .unwrap();
        assert!(
            updates
                .iter()
                .map(|update| &update.container_id)
                .eq(containers.iter().map(|container| &container.id))
        );
        assert!(
            updates
                .iter()
                .map(ContainerUpdate::encoded_len)
                .sum::<usize>()
                > 8 * 4096
        );
    })
    .await;
    assert!(matches!(end, Error::Closed), "{end}");
    assert_eq!(seen[1..], ["synchronize 110 500"]);
}

#[tokio::test]
async fn a_bad_answer_fails_one_container_and_the_connection_goes_on() {
    with_runtime(async |mut runtime| {
        for (name, expected) in [
            ("refuse", "no CPUs"),
            ("huge", "over the limit"),
            ("itself", "during its creation"),
            ("twice", "twice"),
        ] {
            let error = runtime
                .create_container(&pod(), &container(name))
                .await
                .unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
        runtime
            .create_container(&pod(), &container("main"))
            .await
            .unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_failed_synchronization_ends_the_connection() {
    let (end, _) = with_runtime(async |mut runtime| {
        runtime
            .synchronize(&[], &[container("refuse")])
            .await
            .unwrap_err();
        assert!(matches!(
            runtime.synchronize(&[], &[]).await,
            Err(Error::Closed)
        ));
    })
    .await;
    assert_eq!(
        end.to_string(),
        "the NRI call Synchronize failed: not ready"
    );
}

#[tokio::test]
async fn unknown_and_malformed_calls_get_error_replies() {
    let end = with_raw_peer(async |mut peer| {
        // This comes before the answer to the registration.
        let configured = raw_call(&mut peer, PLUGIN_SERVICE, "Configure", b"").await;
        assert_eq!(
            configured.into_payload("").unwrap(),
            &[0x10, 0xdf, 0x0f][..],
            "all of bits 0 to 10 but 5"
        );
        for (service, method, payload, code) in [
            (PLUGIN_SERVICE, "ValidateContainerAdjustment", &b""[..], 12),
            ("other.Plugin", "CreateContainer", b"", 12),
            (PLUGIN_SERVICE, "CreateContainer", b"\xff\xff", 3),
            (PLUGIN_SERVICE, "CreateContainer", b"", 3),
            (PLUGIN_SERVICE, "StateChange", b"\x08\x63", 0),
        ] {
            assert_eq!(
                raw_call(&mut peer, service, method, payload)
                    .await
                    .status
                    .unwrap()
                    .code,
                code,
                "{method}"
            );
        }
    })
    .await;
    assert!(matches!(end, Error::Closed), "{end}");
}

#[tokio::test]
async fn garbage_ends_the_connection() {
    for (kind, body) in [(REQUEST, &b"\xff\xff\xff"[..]), (RESPONSE, b""), (77, b"")] {
        let message = Message {
            channel: Channel::Plugin,
            stream: 1,
            kind,
            body: Bytes::from_static(body),
        };
        let end = with_raw_peer(async |mut peer| peer.send(&message).await.unwrap()).await;
        assert!(matches!(end, Error::Protocol(_)), "{end}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_runtime_that_refuses_or_stays_silent_is_reported() {
    let refusal =
        Response::new(Err(Status::new(Code::Unknown, "go\naway"))).to_message(Channel::Runtime, 1);
    let end = with_raw_peer(async |mut peer| peer.send(&refusal).await.unwrap()).await;
    assert_eq!(
        end.to_string(),
        r"the NRI call RegisterPlugin failed: go\naway"
    );

    let end = with_raw_peer(async |mut peer| drop(peer.receive().await)).await;
    assert!(matches!(end, Error::RegistrationTimedOut), "{end}");
}

#[tokio::test]
async fn a_missing_socket_and_a_bad_registration_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("absent.sock");
    for (registration, expected) in [
        (registration(), "absent.sock"),
        (Registration::new("a b", 1, Event::ALL), "the name"),
        (Registration::new("a", 100, Event::ALL), "the index"),
        (Registration::new("a", 1, []), "at least one event"),
    ] {
        let end = serve(&socket, &registration, &Recorder::default()).await;
        assert!(end.to_string().contains(expected), "{end}");
    }
}

/// The stand-in shares our types, so the field numbers are checked against bytes worked out from NRI's schema.
#[test]
fn messages_have_the_layout_of_the_schema() {
    let mut update = ContainerUpdate::new("c");
    update
        .set_cpus("1")
        .set_cpu_quota(0)
        .set_memory_limit(5)
        .set_hugepage_limit("2MB", 9)
        .ignore_failure = true;
    let resources = b"\x0a\x04\x0a\x02\x08\x05\x12\x05\x12\x00\x32\x011\x1a\x07\x0a\x032MB\x10\x09";
    assert_eq!(
        update.encode_to_vec(),
        [&b"\x0a\x01c\x12\x18\x0a\x16"[..], resources, b"\x18\x01"].concat()
    );

    let mut adjustment = ContainerAdjustment::default();
    adjustment
        .add_env("K", "old")
        .add_env("K", "v")
        .set_mems("0");
    assert_eq!(
        adjustment.encode_to_vec(),
        b"\x22\x06\x0a\x01K\x12\x01v\x32\x07\x12\x05\x12\x03\x3a\x010"
    );

    // Field 8, the environment, holds bytes that are not UTF-8.
    let bytes = [
        &b"\x0a\x01c\x12\x01s\x1a\x01n\x20\x03\x42\x01\xff\x5a\x1c\x1a\x16"[..],
        resources,
        b"\x2a\x02/g",
    ]
    .concat();
    let container = Container::decode(&bytes[..]).unwrap();
    assert_eq!(
        (
            &*container.pod_sandbox_id,
            &*container.name,
            container.cgroups_path()
        ),
        ("s", "n", "/g")
    );
    assert_eq!(
        (container.state(), container.resources()),
        (ContainerState::Running, update.resources())
    );
}
