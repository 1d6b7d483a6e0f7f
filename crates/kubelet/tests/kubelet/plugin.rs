use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use numaloom_kubelet::{
    ClaimRef, DraDriver, DraPlugin, KubeletClient, PluginError, PreparedDevice, RegistrationStatus,
};
use tempfile::tempdir;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinHandle;

const DRIVER: &str = "dra.example";

/// A claim's name tells it what to do.
#[derive(Default)]
struct Driver {
    entered: Notify,
    release: Notify,
    finished: Mutex<Vec<String>>,
}

fn device(claim: &ClaimRef) -> PreparedDevice {
    let mut device = PreparedDevice::new(&claim.namespace, &claim.name);
    device.requests = vec!["request".into()];
    device.cdi_ids = vec![format!("dra.example/claim={}", claim.uid)];
    device.share_id = Some("share".into());
    device
}

impl DraDriver for Driver {
    async fn prepare(&self, claim: ClaimRef) -> Result<Vec<PreparedDevice>, String> {
        match claim.name.as_str() {
            "fail" => return Err("no room".into()),
            "mute" => return Err(String::new()),
            "panic" => panic!("a driver's bug"),
            "release" => self.release.notify_one(),
            "wait" => {
                self.entered.notify_one();
                self.release.notified().await;
            }
            _ => {}
        }
        self.finished
            .lock()
            .unwrap()
            .push(format!("prepare {claim}"));
        Ok(vec![device(&claim)])
    }

    async fn unprepare(&self, claim: ClaimRef) -> Result<(), String> {
        if claim.name == "release" {
            self.release.notify_one();
        }
        self.finished
            .lock()
            .unwrap()
            .push(format!("unprepare {claim}"));
        if claim.name == "fail" {
            Err("busy".into())
        } else {
            Ok(())
        }
    }
}

struct Running {
    driver: Arc<Driver>,
    client: KubeletClient,
    status: watch::Receiver<RegistrationStatus>,
    stop: oneshot::Sender<()>,
    server: JoinHandle<Result<(), PluginError>>,
}

async fn start(folder: &Path, instance: Option<&str>) -> Running {
    let plugin = DraPlugin::bind(folder, DRIVER, instance).unwrap();
    let (driver, status) = (Arc::new(Driver::default()), plugin.registration_status());
    assert_eq!(*status.borrow(), RegistrationStatus::Waiting);
    let (stop, stopped) = oneshot::channel();
    let server = tokio::spawn(plugin.serve(driver.clone(), async { drop(stopped.await) }));
    let client = KubeletClient::register(folder, DRIVER).await.unwrap();
    Running {
        driver,
        client,
        status,
        stop,
        server,
    }
}

fn claims<const N: usize>(names: [&str; N]) -> [ClaimRef; N] {
    names.map(|name| ClaimRef::new("ns", name, format!("uid-{name}")))
}

fn sockets(folder: &Path) -> Vec<String> {
    let entries = ["plugins_registry", "plugins/dra.example"]
        .map(|name| fs::read_dir(folder.join(name)).unwrap());
    let mut names: Vec<_> = entries
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[tokio::test]
async fn registers_with_or_without_a_pod_uid_and_tells_of_every_registration() {
    for instance in [None, Some("0b1e5c0e-7d0a-4a53-9c55-0d6f4f1d2a11")] {
        let folder = tempdir().unwrap();
        let mut plugin = start(folder.path(), instance).await;
        assert_eq!(
            *plugin.status.borrow_and_update(),
            RegistrationStatus::Registered
        );
        KubeletClient::register(folder.path(), DRIVER)
            .await
            .unwrap();
        assert!(plugin.status.has_changed().unwrap());
        plugin.client.notify(Err("too old".into())).await.unwrap();
        assert_eq!(
            *plugin.status.borrow(),
            RegistrationStatus::Failed("too old".into())
        );
    }
}

#[tokio::test]
async fn claims_run_concurrently_and_a_bad_one_fails_alone() {
    let folder = tempdir().unwrap();
    let plugin = start(folder.path(), None).await;
    let batch = claims(["wait", "fail", "mute", "panic", "release"]);
    let results = plugin.client.prepare(&batch).await.unwrap();
    assert_eq!(results[0], Ok(vec![device(&batch[0])]));
    assert_eq!(results[1], Err("no room".into()));
    assert!(results[2].is_err() && results[3].is_err(), "{results:?}");
    assert_eq!(results[4], Ok(vec![device(&batch[4])]));
    assert_eq!(
        plugin.client.unprepare(&batch[..2]).await.unwrap(),
        [Ok(()), Err("busy".into())]
    );
}

#[tokio::test]
async fn an_abandoned_prepare_finishes_before_its_unprepare_starts() {
    let folder = tempdir().unwrap();
    let plugin = start(folder.path(), None).await;
    let batch = claims(["wait", "release"]);
    tokio::select! {
        _ = plugin.client.prepare(&batch[..1]) => panic!("it did not wait"),
        () = plugin.driver.entered.notified() => {}
    }
    plugin.client.unprepare(&batch).await.unwrap();
    assert_eq!(
        *plugin.driver.finished.lock().unwrap(),
        [
            "unprepare ns/release",
            "prepare ns/wait",
            "unprepare ns/wait"
        ]
    );
}

#[tokio::test]
async fn shutdown_removes_the_sockets_and_answers_the_call_in_progress() {
    let folder = tempdir().unwrap();
    let Running {
        driver,
        client,
        stop,
        server,
        ..
    } = start(folder.path(), Some("a")).await;
    let _silent_peer =
        UnixStream::connect(folder.path().join("plugins/dra.example/dra-a.sock")).unwrap();
    let call = tokio::spawn(async move { client.prepare(&claims(["wait"])).await });
    driver.entered.notified().await;
    drop(stop);
    while !sockets(folder.path()).is_empty() {
        tokio::task::yield_now().await;
    }
    assert!(!server.is_finished());
    driver.release.notify_one();
    assert!(call.await.unwrap().unwrap()[0].is_ok());
    server.await.unwrap().unwrap();
}

#[test]
fn only_this_drivers_dead_sockets_are_removed() {
    let folder = tempdir().unwrap();
    let _live = DraPlugin::bind(folder.path(), DRIVER, Some("live")).unwrap();
    for dead in [
        "plugins_registry/dra.example@dead-reg.sock",
        "plugins/dra.example/dra-dead.sock",
        "plugins_registry/other@x-reg.sock",
    ] {
        drop(UnixListener::bind(folder.path().join(dead)).unwrap());
    }
    let replaced = DraPlugin::bind(folder.path(), DRIVER, None).unwrap();
    let _successor = DraPlugin::bind(folder.path(), DRIVER, None).unwrap();
    drop(replaced);
    assert_eq!(
        sockets(folder.path()),
        [
            "dra-live.sock",
            "dra.example@-reg.sock",
            "dra.example@live-reg.sock",
            "dra.sock",
            "other@x-reg.sock"
        ]
    );
}

#[test]
fn bad_names_and_long_paths_are_refused_before_anything_is_made() {
    let folder = tempdir().unwrap();
    for (driver, instance) in [
        ("", None),
        ("..", None),
        ("a/b", None),
        (DRIVER, Some("")),
        (DRIVER, Some("a%b")),
    ] {
        assert!(matches!(
            DraPlugin::bind(folder.path(), driver, instance),
            Err(PluginError::BadName(_))
        ));
    }
    let room = 107
        - folder
            .path()
            .join("plugins_registry/dra.example@-reg.sock")
            .as_os_str()
            .len();
    let error = DraPlugin::bind(folder.path(), DRIVER, Some(&"u".repeat(room + 1))).unwrap_err();
    assert!(error.to_string().contains("at most 107 bytes"), "{error}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    DraPlugin::bind(folder.path(), DRIVER, Some(&"u".repeat(room))).unwrap();
}
