//! Where each kind of workload keeps its pod templates, and how many pods it makes of them.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use numaloom_manifests::Object;
use serde::de::DeserializeOwned;

use super::{Naming, Role, Workload};

pub(super) fn read(object: &Object) -> Result<Option<Workload<'_>>> {
    let fields = Fields(object);
    let replicated = |copies, first, template| -> Result<_> {
        let role = fields.role(template, "", 1, Naming::Copy { first })?;
        Ok((copies, vec![role]))
    };
    let (copies, roles) = match (object.group(), object.kind()) {
        ("", "Pod") => (1, vec![fields.role("", "", 1, Naming::Nothing)?]),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet") => replicated(
            fields.count("spec.replicas")?.unwrap_or(1),
            fields.count("spec.ordinals.start")?.unwrap_or(0),
            "spec.template",
        )?,
        ("batch", "Job") => replicated(fields.job_size("spec")?, 0, "spec.template")?,
        ("batch", "CronJob") => replicated(
            fields.job_size("spec.jobTemplate.spec")?,
            0,
            "spec.jobTemplate.spec.template",
        )?,
        ("kubeflow.org", "PyTorchJob") => (1, fields.pytorch_job()?),
        ("jobset.x-k8s.io", "JobSet") => (1, fields.job_set()?),
        ("leaderworkerset.x-k8s.io", "LeaderWorkerSet") => (
            fields.count("spec.replicas")?.unwrap_or(1),
            fields.leader_and_workers()?,
        ),
        ("batch.volcano.sh", "Job") => (1, fields.volcano_job()?),
        _ => return Ok(None),
    };
    Ok(Some(Workload {
        object,
        roles,
        copies,
    }))
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a Object);

impl Fields<'_> {
    fn pytorch_job(self) -> Result<Vec<Role>> {
        const SPECS: &str = "spec.pytorchReplicaSpecs";
        let mut keys = self.0.keys(SPECS);
        // The master comes first.
        keys.sort_by_key(|key| key.to_lowercase());
        let role = |key: &&str| {
            let count = self.count(&format!("{SPECS}.{key}.replicas"))?.unwrap_or(1);
            let template = format!("{SPECS}.{key}.template");
            self.role(&template, &key.to_lowercase(), count, Naming::Role)
        };
        let mut roles = self.some(SPECS, keys.iter().map(role))?;
        if let Some(least) = self.count("spec.runPolicy.schedulingPolicy.minAvailable")? {
            roles.iter_mut().for_each(|role| role.required = 0);
            require(&mut roles, least);
        }
        Ok(roles)
    }

    fn job_set(self) -> Result<Vec<Role>> {
        const JOBS: &str = "spec.replicatedJobs";
        let role = |index| {
            let job = format!("{JOBS}[{index}]");
            let name: String = self.get(&format!("{job}.name"))?.unwrap_or_default();
            let pods_each = self.job_size(&format!("{job}.template.spec"))?;
            let jobs = self.count(&format!("{job}.replicas"))?.unwrap_or(1);
            let template = format!("{job}.template.spec.template");
            let count = jobs.saturating_mul(pods_each);
            self.role(&template, &name, count, Naming::Jobs { pods_each })
        };
        self.some(JOBS, (0..self.0.length(JOBS)).map(role))
    }

    /// `size` counts the leader, which is like the workers unless it has a template.
    fn leader_and_workers(self) -> Result<Vec<Role>> {
        const LEADER: &str = "spec.leaderWorkerTemplate.leaderTemplate";
        const WORKER: &str = "spec.leaderWorkerTemplate.workerTemplate";
        let size = self.count("spec.leaderWorkerTemplate.size")?.unwrap_or(1);
        let leader = match self.0.keys(LEADER).is_empty() {
            true => WORKER,
            false => LEADER,
        };
        Ok(vec![
            self.role(leader, "leader", 1, Naming::Copy { first: 0 })?,
            self.role(WORKER, "worker", size.saturating_sub(1), Naming::Follower)?,
        ])
    }

    fn volcano_job(self) -> Result<Vec<Role>> {
        const TASKS: &str = "spec.tasks";
        let role = |index| {
            let task = format!("{TASKS}[{index}]");
            let name = self.get(&format!("{task}.name"))?;
            let name = name.unwrap_or_else(|| format!("default{index}"));
            let count = self.count(&format!("{task}.replicas"))?.unwrap_or(0);
            let least = self.count(&format!("{task}.minAvailable"))?;
            Ok(Role {
                required: least.unwrap_or(count).min(count),
                ..self.role(&format!("{task}.template"), &name, count, Naming::Role)?
            })
        };
        let mut roles = self.some(TASKS, (0..self.0.length(TASKS)).map(role))?;
        if let Some(least) = self.count("spec.minAvailable")?.filter(|&it| it > 0) {
            // Volcano heeds the tasks' minimums only where the job's covers them all.
            if least < roles.iter().map(|role| role.required).sum() {
                roles.iter_mut().for_each(|role| role.required = 0);
            }
            require(&mut roles, least);
        }
        Ok(roles)
    }

    /// The pods that a Job runs at once.
    fn job_size(self, spec: &str) -> Result<usize> {
        let parallelism = self.count(&format!("{spec}.parallelism"))?.unwrap_or(1);
        let completions = self.count(&format!("{spec}.completions"))?;
        Ok(parallelism.min(completions.unwrap_or(parallelism)))
    }

    fn role(self, field: &str, name: &str, count: usize, naming: Naming) -> Result<Role> {
        let pod = if field.is_empty() {
            self.0.parse()?
        } else {
            let template: PodTemplateSpec = self.get(field)?.unwrap_or_default();
            Pod {
                metadata: template.metadata.unwrap_or_default(),
                spec: template.spec,
                status: None,
            }
        };
        let containers = format!("{field}.spec.containers");
        let containers = containers.trim_start_matches('.');
        if !self.0.has(containers) {
            return Err(self.missing(containers));
        }
        Ok(Role {
            name: name.to_owned(),
            pod,
            field: field.to_owned(),
            count,
            required: count,
            naming,
        })
    }

    fn some(self, field: &str, roles: impl Iterator<Item = Result<Role>>) -> Result<Vec<Role>> {
        match roles.collect::<Result<Vec<_>>>()? {
            none if none.is_empty() => Err(self.missing(field)),
            roles => Ok(roles),
        }
    }

    fn missing(self, field: &str) -> anyhow::Error {
        let problem = format_args!("{field} is missing; is the file cut short?");
        self.0.error(problem).into()
    }

    fn count(self, field: &str) -> Result<Option<usize>> {
        Ok(self.get::<u32>(field)?.map(|count| count as usize))
    }

    fn get<T: DeserializeOwned>(self, field: &str) -> Result<Option<T>> {
        Ok(self.0.parse_at(field)?)
    }
}

/// Makes more pods required, from the first role on, until `least` are.
fn require(roles: &mut [Role], least: usize) {
    let mut missing = least.saturating_sub(roles.iter().map(|role| role.required).sum());
    for role in roles {
        let more = missing.min(role.count - role.required);
        role.required += more;
        missing -= more;
    }
}
