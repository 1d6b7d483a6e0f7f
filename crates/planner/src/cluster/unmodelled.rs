//! What the scheduler heeds in a pod, and the planner does not.

use k8s_openapi::api::core::v1::Pod;

use crate::Unmodelled;
use crate::error::given;

/// What the pod uses that could make the real outcome differ from the plan. Mere preferences are not listed.
pub fn unmodelled(pod: &Pod) -> Vec<Unmodelled> {
    fn any<T>(list: Option<&Vec<T>>) -> bool {
        list.is_some_and(|it| !it.is_empty())
    }
    let Some(spec) = &pod.spec else {
        return Vec::new();
    };
    let affinity = spec.affinity.as_ref();
    let attracted = affinity.and_then(|it| {
        it.pod_affinity
            .as_ref()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    let repelled = affinity.and_then(|it| {
        it.pod_anti_affinity
            .as_ref()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    let spread = spec
        .topology_spread_constraints
        .iter()
        .flatten()
        .any(|it| it.when_unsatisfiable != "ScheduleAnyway");
    let mut ports = spec
        .init_containers
        .iter()
        .flatten()
        .chain(&spec.containers)
        .flat_map(|it| &it.ports)
        .flatten();
    let host_ports =
        ports.any(|it| spec.host_network == Some(true) || it.host_port.is_some_and(|it| it != 0));
    let volumes = spec
        .volumes
        .iter()
        .flatten()
        .any(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some());
    let has_priority = spec
        .priority
        .map_or(given(&spec.priority_class_name).is_some(), |it| it > 0);
    let preempts = has_priority && spec.preemption_policy.as_deref() != Some("Never");
    let other_scheduler = given(&spec.scheduler_name).is_some_and(|it| it != "default-scheduler");
    // An API server has put the class's overhead and selectors into a pod that it stores.
    let runtime_class = given(&spec.runtime_class_name).is_some() && pod.metadata.uid.is_none();
    let all = [
        (
            any(attracted),
            "spec.affinity.podAffinity",
            "affinity to other pods",
        ),
        (
            any(repelled),
            "spec.affinity.podAntiAffinity",
            "anti-affinity to other pods",
        ),
        (spread, "spec.topologySpreadConstraints", "topology spread"),
        (host_ports, "spec.containers.ports", "host ports"),
        (
            volumes,
            "spec.volumes",
            "where persistent volumes can be attached",
        ),
        (
            preempts,
            "spec.priority",
            "preemption of pods with a lower priority",
        ),
        (
            other_scheduler,
            "spec.schedulerName",
            "the rules of another scheduler",
        ),
        (
            runtime_class,
            "spec.runtimeClassName",
            "the RuntimeClass's overhead and node selector",
        ),
        (
            spec.scheduling_group.is_some(),
            "spec.schedulingGroup",
            "the other pods of its group, and their claims",
        ),
    ];
    all.into_iter()
        .filter(|it| it.0)
        .map(|(_, field, what)| Unmodelled { field, what })
        .collect()
}
