//! The chart's webhook configuration, served by a controller under the chart's service account.
//!
//! A webhook acts on a whole cluster, so these tests share one of their own. Each has a namespace and a node.

use std::thread;

use numaloom_testbed::LocalController;

use super::*;

pub(crate) const CHARGE: &str = "numaloom.dev/charge";
pub(crate) const STATUSES: &str = "numaloom.dev/claim-statuses";

static CHARGING: LazyLock<(Cluster, LocalController)> = LazyLock::new(|| {
    let cluster = Cluster::on(ControlPlane::start().unwrap()).unwrap();
    let controller = LocalController::serving(binary(), &cluster.plane).unwrap();
    (cluster, controller)
});

pub(crate) fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_numaloom"))
}

/// A namespace, whose pods go to the node of the same name.
pub(crate) struct Tenant<'a> {
    pub(crate) plane: &'a ControlPlane,
    name: &'static str,
}

impl<'a> Tenant<'a> {
    /// The node has 16 CPUs, and no agent yet.
    pub(crate) fn on(plane: &'a ControlPlane, name: &'static str) -> Result<Self> {
        plane.create_namespace(name)?;
        plane.add_node(name, &[("cpu", "16"), ("memory", "64Gi")])?;
        Ok(Self { plane, name })
    }

    fn new(name: &'static str) -> Result<Self> {
        Self::on(&CHARGING.0.plane, name)
    }

    fn with_devices(name: &'static str) -> Result<(Self, SimulatedAgent)> {
        let tenant = Self::new(name)?;
        let mut agent = CHARGING.0.agent(name)?;
        agent.flag("--machine", "two-socket").start()?;
        Ok((tenant, agent))
    }

    pub(crate) fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.plane.kubectl(&[&["-n", self.name], args].concat())
    }

    pub(crate) fn get(&self, kind: &str, name: &str) -> Result<Value> {
        self.plane.get_json(&["-n", self.name, kind, name])
    }

    /// Returns what was stored. A warning is an error, though the object is stored then too.
    pub(crate) fn create(&self, object: &Value) -> Result<Value> {
        self.create_with("--warnings-as-errors", object)
    }

    fn create_with(&self, flag: &str, object: &Value) -> Result<Value> {
        let args = ["-n", self.name, "create", "-o=json", flag, "-f", "-"];
        let stored = self.plane.kubectl_with_input(&args, &object.to_string())?;
        Ok(serde_json::from_str(&stored)?)
    }

    fn complaint(&self, object: &Value) -> String {
        format!("{:#}", self.create(object).unwrap_err())
    }

    /// A pod with a claim from `template`, if there is one, that asks for `cpus` besides.
    pub(crate) fn pod(&self, name: &str, cpus: &str, template: Option<&str>) -> Value {
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": {
                "nodeSelector": {"kubernetes.io/hostname": self.name},
                "containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": cpus}}}],
            },
        });
        if let Some(template) = template {
            pod["spec"]["resourceClaims"] =
                json!([{"name": "claim", "resourceClaimTemplateName": template}]);
            pod["spec"]["containers"][0]["resources"]["claims"] = json!([{"name": "claim"}]);
        }
        pod
    }

    /// Waits until `check` likes a pod, and returns the pod.
    pub(crate) fn wait_for_pod(
        &self,
        name: &str,
        what: &str,
        check: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        wait_for(&format!("pod {name} to {what}"), PATIENCE, || {
            let pod = self.get("pod", name)?;
            ensure!(check(&pod), "{pod}");
            Ok(pod)
        })
    }

    pub(crate) fn wait_until_bound(&self, name: &str) -> Result<Value> {
        self.wait_for_pod(name, "be bound", |pod| pod["spec"]["nodeName"] == self.name)
    }

    /// Waits until the annotation names the claim that was made for the pod, and returns that status.
    pub(crate) fn wait_for_real_status(&self, name: &str) -> Result<Value> {
        let pod = self.wait_for_pod(name, "show its real status", |pod| {
            let made = &pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"];
            made.is_string() && status(pod)["resourceClaimName"] == *made
        })?;
        Ok(status(&pod))
    }
}

pub(crate) fn template(name: &str, cpus: &str) -> Value {
    let request =
        json!({"deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": cpus}}});
    json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": name},
        "spec": {"spec": {"devices": {"requests": [{"name": "host", "exactly": request}]}}},
    })
}

fn request_of(template: &mut Value) -> &mut Value {
    &mut template["spec"]["spec"]["devices"]["requests"][0]
}

pub(crate) fn cpus(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
}

fn status(pod: &Value) -> Value {
    let text = pod["metadata"]["annotations"][STATUSES].as_str();
    serde_json::from_str::<Value>(text.unwrap_or("[]")).unwrap()[0].clone()
}

#[test]
fn a_node_that_runs_a_claim_has_no_room_for_an_ordinary_pod_until_it_has_gone() -> Result<()> {
    let (tenant, _agent) = Tenant::with_devices("fit")?;
    tenant.create(&template("twelve", "12"))?;
    tenant.create(&tenant.pod("claimant", "0", Some("twelve")))?;
    tenant.wait_until_bound("claimant")?;

    tenant.create(&tenant.pod("ordinary", "8", None))?;
    tenant.wait_for_pod("ordinary", "be refused", |pod| {
        pod["status"]["conditions"]
            .to_string()
            .contains("Insufficient cpu")
    })?;
    tenant.kubectl(&["delete", "pod", "claimant", "--force"])?;
    tenant.wait_until_bound("ordinary").map(drop)
}

#[test]
fn a_quota_counts_the_claim() -> Result<()> {
    let tenant = Tenant::new("quota")?;
    tenant.kubectl(&["create", "quota", "cpus", "--hard=requests.cpu=20"])?;
    let wait_for_use = |expected: &str| {
        wait_for("the quota's use", PATIENCE, || {
            let used = &tenant.get("quota", "cpus")?["status"]["used"];
            ensure!(used["requests.cpu"] == expected, "{used}");
            Ok(())
        })
    };
    wait_for_use("0")?;
    tenant.create(&template("twelve", "12"))?;
    tenant.create(&tenant.pod("first", "1", Some("twelve")))?;
    wait_for_use("13")?;
    let complaint = tenant.complaint(&tenant.pod("second", "1", Some("twelve")));
    assert!(complaint.contains("exceeded quota"), "{complaint}");
    Ok(())
}

#[test]
fn a_pod_waits_for_a_template_that_comes_just_after_it() -> Result<()> {
    let tenant = Tenant::new("late")?;
    let pod = thread::scope(|scope| {
        let pod = scope.spawn(|| tenant.create(&tenant.pod("early-bird", "1", Some("late"))));
        // The audit log has a request from before it is admitted.
        wait_for("the pod's request", PATIENCE, || {
            let log = std::fs::read_to_string(tenant.plane.logs_dir().join("audit.log"))?;
            let is_it = |line: &str| line.contains("/namespaces/late/pods");
            ensure!(log.lines().any(is_it), "it has not arrived");
            Ok(())
        })?;
        tenant.create(&template("late", "4"))?;
        pod.join().unwrap()
    })?;
    assert_eq!(cpus(&pod), "5");
    Ok(())
}

#[test]
fn a_pod_whose_template_never_comes_is_admitted_with_a_warning() -> Result<()> {
    let tenant = Tenant::new("missing")?;
    let warning = tenant.complaint(&tenant.pod("orphan", "1", Some("absent")));
    assert!(
        warning.contains("the ResourceClaimTemplate absent was not found"),
        "{warning}"
    );
    assert_eq!(cpus(&tenant.get("pod", "orphan")?), "1");
    Ok(())
}

#[test]
fn a_forged_record_escapes_no_charge_and_a_copy_is_not_charged_twice() -> Result<()> {
    let tenant = Tenant::new("forged")?;
    tenant.create(&template("four", "4"))?;
    for (name, record) in [
        ("paid", r#"{"main": {"added": {"cpu": "4"}}}"#),
        ("overpaid", r#"{"main": {"added": {"cpu": "400"}}}"#),
        ("negative", r#"{"main": {"added": {"cpu": "-4"}}}"#),
        ("garbled", "{"),
    ] {
        let mut pod = tenant.pod(name, "0", Some("four"));
        pod["metadata"]["annotations"] = json!({CHARGE: record, STATUSES: "[]"});
        let stored = tenant.create(&pod)?;
        assert_eq!(cpus(&stored), "4", "{name}");
        assert_eq!(
            status(&stored)["mapping"],
            json!([{"name": "cpu", "quantity": "4"}])
        );
    }

    let mut copy = tenant.create(&tenant.pod("original", "1", Some("four")))?;
    copy["metadata"] = json!({"name": "copy", "annotations": copy["metadata"]["annotations"]});
    assert_eq!(cpus(&tenant.create_with("--dry-run=server", &copy)?), "5");
    Ok(())
}

#[test]
fn a_resize_cannot_take_the_charge_away_even_without_its_record() -> Result<()> {
    let (tenant, _agent) = Tenant::with_devices("resize")?;
    tenant.create(&template("four", "4"))?;
    // The API server itself refuses some resizes of a container that names a claim.
    let mut pod = tenant.pod("resized", "2", Some("four"));
    pod["spec"]["containers"][0]["resources"]["claims"].take();
    tenant.create(&pod)?;
    tenant.wait_for_real_status("resized")?;
    let resize = |cpus: &str| {
        let patch = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpus}}}]}});
        tenant.kubectl(&[
            "patch",
            "pod",
            "resized",
            "--subresource=resize",
            "-p",
            &patch.to_string(),
        ])
    };
    let assert_refused = || {
        let refusal = format!("{:#}", resize("3").unwrap_err());
        assert!(
            refusal.contains("a resize does not shrink a claim; ask for at least 4"),
            "{refusal}"
        );
    };
    assert_refused();
    tenant.kubectl(&[
        "annotate",
        "pod",
        "resized",
        &format!("{CHARGE}-"),
        &format!("{STATUSES}-"),
    ])?;
    assert_refused();
    resize("4500m")?;
    assert_eq!(cpus(&tenant.get("pod", "resized")?), "4500m");
    Ok(())
}

#[test]
fn a_second_pod_on_a_claim_in_use_is_warned_and_charged() -> Result<()> {
    let (tenant, _agent) = Tenant::with_devices("shared")?;
    tenant.create(&template("four", "4"))?;
    tenant.create(&tenant.pod("first", "1", Some("four")))?;
    let claim = tenant.wait_for_real_status("first")?["resourceClaimName"].take();
    let mut second = tenant.pod("second", "1", Some("four"));
    second["spec"]["resourceClaims"] = json!([{"name": "claim", "resourceClaimName": claim}]);
    let warning = tenant.complaint(&second);
    assert!(warning.contains("is in use by the pod first"), "{warning}");
    assert_eq!(cpus(&tenant.get("pod", "second")?), "5");
    Ok(())
}

#[test]
fn the_largest_choice_is_charged_and_the_annotation_then_shows_the_one_that_was_taken() -> Result<()>
{
    let (tenant, _agent) = Tenant::with_devices("choices")?;
    let choice = |name, cpus| json!({"name": name, "deviceClassName": "numa.numaloom.dev", "capacity": {"requests": {"cpu": cpus}}});
    let mut either = template("either", "0");
    *request_of(&mut either) =
        json!({"name": "host", "firstAvailable": [choice("small", "2"), choice("large", "6")]});
    tenant.create(&either)?;
    let stored = tenant.create(&tenant.pod("chooser", "0", Some("either")))?;
    assert_eq!(cpus(&stored), "6");

    let real = tenant.wait_for_real_status("chooser")?;
    assert_eq!(real["mapping"][0], json!({"name": "cpu", "quantity": "2"}));
    assert_eq!(real["containers"], json!(["main"]));
    Ok(())
}

#[test]
fn a_refusal_says_what_to_change() -> Result<()> {
    let tenant = Tenant::new("refused")?;
    let mut all = template("all", "1");
    request_of(&mut all)["exactly"]["allocationMode"] = "All".into();
    tenant.create(&all)?;
    let refusal = tenant.complaint(&tenant.pod("greedy", "1", Some("all")));
    assert!(
        refusal.contains("denied the request: ResourceClaimTemplate all")
            && refusal.contains("ask for a count"),
        "{refusal}"
    );

    tenant.create(&template("four", "4"))?;
    let mut capped = tenant.pod("capped", "1", Some("four"));
    capped["spec"]["resources"] = json!({"requests": {"cpu": "2"}});
    let refusal = tenant.complaint(&capped);
    assert!(refusal.contains("raise it to at least 5"), "{refusal}");
    Ok(())
}

#[test]
fn a_users_class_is_charged_where_it_selects_our_devices_and_not_another_drivers() -> Result<()> {
    let tenant = Tenant::new("classes")?;
    for (name, driver, expected) in [
        ("own", "numaloom.dev", "5"),
        ("foreign", "cpu.example.com", "1"),
    ] {
        let selector = json!({"cel": {"expression": format!("device.driver == '{driver}'")}});
        let class = json!({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": name}, "spec": {"selectors": [selector]}});
        let mut template = template(name, "4");
        request_of(&mut template)["exactly"]["deviceClassName"] = name.into();
        tenant.create(&class)?;
        tenant.create(&template)?;
        assert_eq!(
            cpus(&tenant.create(&tenant.pod(name, "1", Some(name)))?),
            expected
        );
    }
    Ok(())
}
