//! The webhook's certificate, as the API server and OpenSSL see it.

use std::fs;
use std::process::{Command, Stdio};

use numaloom_testbed::LocalController;
use tempfile::TempDir;

use super::controller::USER;
use super::webhook::binary;
use super::*;

const SECRET: &str = "numaloom-webhook";
const CONFIGURATION: &str = "mutatingwebhookconfiguration/numaloom";

fn openssl(folder: &Path, args: &str) -> Result<String> {
    let mut command = Command::new("openssl");
    let output = command
        .args(args.split(' '))
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()?;
    ensure!(
        output.status.success(),
        "openssl {args}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Stores a certificate that has one day left, and returns its `ca.crt` and `tls.crt`.
fn plant(plane: &ControlPlane) -> Result<(String, String)> {
    let folder = TempDir::new()?;
    let new = "req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    openssl(
        folder.path(),
        &format!("{new} -addext keyUsage=keyCertSign -subj /CN=planted -keyout ca.key -out ca.crt"),
    )?;
    let leaf = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    openssl(
        folder.path(),
        &format!("{new} {leaf} -subj /CN=leaf -keyout tls.key -out tls.crt"),
    )?;
    let read = |name| fs::read_to_string(folder.path().join(name));
    let (authority, certificate) = (read("ca.crt")?, read("tls.crt")?);
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": SECRET, "namespace": NAMESPACE},
        "type": "kubernetes.io/tls",
        "stringData": {"ca.crt": authority, "tls.crt": certificate, "tls.key": read("tls.key")?},
    });
    let apply = ["apply", "--server-side", "--force-conflicts", "-f", "-"];
    plane.kubectl_with_input(&apply, &secret.to_string())?;
    Ok((authority, certificate))
}

fn stored(plane: &ControlPlane, key: &str) -> Result<String> {
    let output = format!("-o=go-template={{{{index .data {key:?} | base64decode}}}}");
    plane.kubectl(&["-n", NAMESPACE, "get", "secret", SECRET, &output])
}

fn bundle(plane: &ControlPlane) -> Result<String> {
    let output = "-o=go-template={{(index .webhooks 0).clientConfig.caBundle | base64decode}}";
    plane.kubectl(&["get", CONFIGURATION, output])
}

/// Sets the `caBundle`, which is base64, or removes it.
fn set_bundle(plane: &ControlPlane, bundle: &Value) -> Result<()> {
    let patch =
        json!({"webhooks": [{"name": "pods.numaloom.dev", "clientConfig": {"caBundle": bundle}}]});
    plane
        .kubectl(&["patch", CONFIGURATION, "-p", &patch.to_string()])
        .map(drop)
}

/// Waits until each replica serves the stored certificate, and the `caBundle` vouches for it. Returns it.
fn wait_until_served(
    plane: &ControlPlane,
    replicas: &[&LocalController],
    not: &str,
) -> Result<String> {
    let folder = TempDir::new()?;
    let certificate = wait_for("the stored certificate to be served", PATIENCE, || {
        let certificate = stored(plane, "tls.crt")?;
        ensure!(certificate != not, "the old one is still stored");
        fs::write(folder.path().join("bundle"), bundle(plane)?)?;
        for replica in replicas {
            let strictly = "-CAfile bundle -x509_strict -verify_return_error -verify_ip 127.0.0.1";
            let shown = openssl(
                folder.path(),
                &format!("s_client {strictly} -connect {}", replica.webhook_address()),
            )?;
            ensure!(
                shown.contains(certificate.trim()),
                "another is served:\n{}",
                replica.log()
            );
        }
        Ok(certificate)
    })?;
    plane.wait_for_webhook()?;
    Ok(certificate)
}

#[test]
fn two_replicas_agree_on_a_certificate_renew_it_and_restore_what_is_wiped() -> Result<()> {
    let plane = &Cluster::on(ControlPlane::start()?)?.plane;
    let (mut one, mut two) = (
        LocalController::new(binary(), plane)?,
        LocalController::new(binary(), plane)?,
    );
    let url = one.webhook_url();
    one.flag("--webhook-url", &url).spawn()?;
    two.flag("--webhook-url", &url).spawn()?;
    let replicas = [&one, &two];
    let first = wait_until_served(plane, &replicas, "")?;
    assert_eq!(
        (one.log() + &two.log())
            .matches("made a new certificate")
            .count(),
        1
    );

    set_bundle(plane, &Value::Null)?;
    assert_eq!(wait_until_served(plane, &replicas, "")?, first);

    let (old_authority, expiring) = plant(plane)?;
    let renewed = wait_until_served(plane, &replicas, &expiring)?;
    let trusted = bundle(plane)?;
    assert!(trusted.contains(old_authority.trim()), "the two overlap");
    assert_eq!(trusted.matches("BEGIN CERTIFICATE").count(), 2);

    plane.kubectl(&["-n", NAMESPACE, "delete", "secret", SECRET, "--wait=false"])?;
    wait_until_served(plane, &replicas, &renewed)?;
    assert!(!bundle(plane)?.contains(old_authority.trim()));

    plane.helm(&["uninstall", "numaloom", "-n", NAMESPACE])?;
    let secret = format!("secret/{SECRET}");
    plane
        .kubectl(&[
            "-n",
            NAMESPACE,
            "wait",
            "--for=delete",
            &secret,
            "--timeout=60s",
        ])
        .map(drop)
}

#[test]
fn an_external_certificate_is_served_once_it_is_trusted_and_never_written() -> Result<()> {
    let plane = &Cluster::on(ControlPlane::start()?)?.plane;
    let mut controller = LocalController::new(binary(), plane)?;
    controller.flag("--webhook-url", controller.webhook_url());
    controller.switch("--external-certificate").spawn()?;
    controller.wait_for_page("/readyz", "has no usable certificate")?;

    // What cert-manager and its injector do, at first and at a renewal.
    let inject = || {
        set_bundle(
            plane,
            &plane.get_json(&["-n", NAMESPACE, "secret", SECRET])?["data"]["ca.crt"],
        )
    };
    plant(plane)?;
    controller.wait_for_page("/readyz", "does not have the Secret's ca.crt")?;
    inject()?;
    let first = wait_until_served(plane, &[&controller], "")?;
    plant(plane)?;
    inject()?;
    wait_until_served(plane, &[&controller], &first)?;
    assert_eq!(plane.count_writes(USER, "secrets")?, 0);
    Ok(())
}

#[test]
fn the_chart_renders_no_certificate_and_the_same_every_time() -> Result<()> {
    let render = |set: &str| {
        CLUSTER
            .plane
            .helm(&["template", "numaloom", "deploy/helm/numaloom", "--set", set])
    };
    for (set, present, absent) in [
        (
            "webhook.certificates=self-managed",
            "replicas: 2",
            "cert-manager",
        ),
        (
            "webhook.certificates=cert-manager",
            "inject-ca-from: default/numaloom-webhook",
            "watch, patch",
        ),
        ("webhook.enabled=false", "--no-webhook", "pods/eviction"),
        (
            "controller.enabled=false",
            "kind: DaemonSet",
            "numaloom-controller",
        ),
    ] {
        let text = render(set)?;
        assert_eq!(text, render(set)?);
        assert!(text.contains(present), "{set}");
        for absent in [absent, "caBundle:", "kind: Secret"] {
            assert!(!text.contains(absent), "{set} renders {absent}");
        }
    }
    Ok(())
}
