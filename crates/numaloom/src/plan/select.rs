//! Which of the input's workloads are planned.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use k8s_openapi::api::batch::v1::JobCondition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use numaloom_manifests::{Manifests, Object};

use crate::input::workloads::Workload;
use crate::output;

/// Kubernetes supports 150,000 in one cluster.
pub(super) const MAX_PODS: usize = 250_000;

pub(super) fn workloads<'a>(files: &'a Manifests, namespace: &str) -> Result<Vec<Workload<'a>>> {
    let is_made = |it: &&Object| it.kind() == "Pod" || it.has_pod_template();
    let owners = owners(files.objects().iter().filter(is_made))?;
    let (mut workloads, mut pods) = (Vec::new(), 0_usize);
    let mut seen = HashSet::new();
    for object in files.objects() {
        let Some(workload) = Workload::read(object, Some(namespace))? else {
            continue;
        };
        let key = (
            object.namespace(),
            object.kind().to_owned(),
            object.name().to_owned(),
        );
        let skipped = match object.kind() {
            "DaemonSet" | "CronJob" => Some("pods of this kind are not planned"),
            "Pod" => None,
            "Job" if has_finished(object)? => Some("it has finished"),
            _ => owners
                .contains(&key)
                .then_some("what it has made is in the input too"),
        };
        if let Some(why) = skipped {
            output::warning(&object.error(format_args!("skipped, since {why}")).into());
            continue;
        }
        let place = object.namespace().unwrap_or(namespace);
        let identity = (object.group(), object.kind(), place, object.name());
        if object.has("metadata.name") && !seen.insert(identity) {
            let problem = "planned again, though a cluster would hold only one of that name";
            output::warning(&object.error(problem).into());
        }
        pods = pods.saturating_add(workload.pod_count().max(workload.pods_per_copy()));
        if pods > MAX_PODS {
            let problem = format_args!(
                "with it there are {pods} pods, and a plan holds at most {MAX_PODS}; \
                 to learn how many fit, plan one with --fill"
            );
            return Err(object.error(problem).into());
        }
        workloads.push(workload);
    }
    Ok(workloads)
}

fn has_finished(job: &Object) -> Result<bool> {
    let conditions: Option<Vec<JobCondition>> = job.parse_at("status.conditions")?;
    let is_final = |it: &JobCondition| matches!(it.type_.as_str(), "Complete" | "Failed");
    Ok((conditions.iter().flatten()).any(|it| is_final(it) && it.status == "True"))
}

/// Those of the workloads that have a pod on one of the cluster's nodes.
pub(super) fn running<'a>(
    workloads: &[Workload<'a>],
    cluster: &Manifests,
) -> Result<Vec<&'a Object>> {
    // These own their pods through Jobs and StatefulSets, which are not read.
    const LABELS: [(&str, &str); 2] = [
        ("JobSet", "jobset.sigs.k8s.io/jobset-name"),
        ("LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/name"),
    ];
    let is_placed = |it: &&Object| it.kind() == "Pod" && it.has("spec.nodeName");
    let pods = || cluster.objects().iter().filter(is_placed);
    let mut running = owners(pods())?;
    for pod in pods() {
        let mut labels: BTreeMap<String, String> =
            pod.parse_at("metadata.labels")?.unwrap_or_default();
        let labelled = LABELS.map(|(kind, label)| Some((kind, labels.remove(label)?)));
        for (kind, name) in labelled
            .into_iter()
            .flatten()
            .chain([("Pod", pod.name().to_owned())])
        {
            running.insert((pod.namespace(), kind.to_owned(), name));
        }
    }
    let runs = |it: &&Workload| {
        let (kind, name) = (it.object.kind().to_owned(), it.object.name().to_owned());
        running.contains(&(Some(it.namespace()), kind, name))
    };
    Ok(workloads.iter().filter(runs).map(|it| it.object).collect())
}

/// The workloads that made these objects, by namespace, kind and name.
fn owners<'a>(
    made: impl Iterator<Item = &'a Object>,
) -> Result<HashSet<(Option<&'a str>, String, String)>> {
    let mut owners = HashSet::new();
    for object in made {
        let references: Option<Vec<OwnerReference>> =
            object.parse_at("metadata.ownerReferences")?;
        for OwnerReference { kind, name, .. } in references.into_iter().flatten() {
            // A Deployment names its ReplicaSets after itself, and a dump may lack them.
            if let ("ReplicaSet", Some((deployment, _))) = (kind.as_str(), name.rsplit_once('-')) {
                owners.insert((
                    object.namespace(),
                    "Deployment".to_owned(),
                    deployment.to_owned(),
                ));
            }
            owners.insert((object.namespace(), kind, name));
        }
    }
    Ok(owners)
}

/// Once for each thing that is ignored, however many pods have it.
pub(super) fn warn_of_unmodelled(workloads: &[Workload]) {
    const VOLUMES: &str = "spec.volumeClaimTemplates";
    let mut found = BTreeMap::new();
    for workload in workloads {
        let roles = workload.roles.iter();
        let in_pods = roles.flat_map(|it| numaloom_planner::unmodelled(&it.pod));
        // A StatefulSet's volumes are not in its pod template.
        let volumes = (workload.object.length(VOLUMES) > 0).then(|| {
            format!("the plan ignores where persistent volumes can be attached ({VOLUMES})")
        });
        for ignored in in_pods.map(|it| it.to_string()).chain(volumes) {
            let (_, times) = found.entry(ignored).or_insert((workload.object, 0));
            *times += 1;
        }
    }
    for (ignored, (first, times)) in found {
        let warning = match times {
            1 => first.error(ignored),
            _ => first.error(format_args!("{ignored}, here and in {} more", times - 1)),
        };
        output::warning(&warning.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn manifests(objects: &[Value]) -> Manifests {
        let mut manifests = Manifests::default();
        manifests
            .add("test", json!(objects).to_string().as_bytes())
            .unwrap();
        manifests
    }

    #[test]
    fn a_workload_runs_if_a_pod_of_its_own_has_a_node() {
        let template = json!({"spec": {"containers": [{"name": "main"}]}});
        let object = |version: &str, kind: &str, name: &str, spec: &Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let deployment = |name| {
            object(
                "apps/v1",
                "Deployment",
                name,
                &json!({"template": template}),
            )
        };
        let group = json!({"leaderWorkerTemplate": {"workerTemplate": template}});
        let files = manifests(&[
            deployment("web"),
            deployment("pending"),
            deployment("elsewhere"),
            object("v1", "Pod", "web-5d4f-x", &template["spec"]),
            object(
                "leaderworkerset.x-k8s.io/v1",
                "LeaderWorkerSet",
                "llm",
                &group,
            ),
        ]);
        let pod = |namespace: &str, set: &str, node: Option<&str>| {
            let owner =
                json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": "1"});
            let metadata = json!({"name": format!("{set}-x"), "namespace": namespace, "ownerReferences": [owner]});
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}})
        };
        let mut leader = pod("ml", "other-1", Some("n"));
        leader["metadata"]["labels"] = json!({"leaderworkerset.sigs.k8s.io/name": "llm"});
        let cluster = manifests(&[
            pod("ml", "web-5d4f", Some("n")),
            pod("ml", "pending-5d4f", None),
            pod("staging", "elsewhere-5d4f", Some("n")),
            leader,
        ]);
        let found = running(&workloads(&files, "ml").unwrap(), &cluster).unwrap();
        let names = Vec::from_iter(found.iter().map(|it| it.name()));
        assert_eq!(names, ["web", "web-5d4f-x", "llm"]);
    }
}
