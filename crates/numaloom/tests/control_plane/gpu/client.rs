//! The typed client's verbs.

use std::fmt::Debug;

use futures::TryStreamExt;
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchEvent,
    WatchParams,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Config, Resource, ResourceExt};
use numaloom_client::crds::{
    GpuClassParameters, GpuClassParametersSpec, GpuRequirements, GpuRequirementsSpec,
    NodeGpuSlices, NodeGpuSlicesSpec,
};
use numaloom_client::{ALL_NAMESPACES, GpuApi, GpuClient, Objects};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::from_value;

use super::*;

#[track_caller]
fn code<T: Debug>(result: kube::Result<T>) -> u16 {
    match result {
        Err(kube::Error::Api(status)) => status.code,
        other => panic!("{other:?}"),
    }
}

async fn all_verbs<K>(api: &dyn Objects<K>, new: impl Fn(&str) -> K) -> Result<()>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    let labelled = |name: &str, value: &str| {
        let mut object = new(name);
        object.labels_mut().extend([
            ("test".to_owned(), "verbs".to_owned()),
            ("step".to_owned(), value.to_owned()),
        ]);
        object
    };
    let with_status = |object: &K, reason: &str| {
        let mut object = json!(object);
        let condition = json!({"type": "Tested", "status": "True", "reason": reason, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        object["status"] = json!({"conditions": [condition]});
        from_value::<K>(object)
    };
    let reason = |object: K| condition(&json!(object), "Tested")["reason"].clone();
    let (get, post, patch) = (
        GetParams::default(),
        PostParams::default(),
        PatchParams::default(),
    );
    let ours = ListParams::default().labels("test=verbs");
    let start = api
        .list(&ours)
        .await?
        .metadata
        .resource_version
        .context("no version")?;

    api.create(
        &labelled("a", "dry"),
        &PostParams {
            dry_run: true,
            field_manager: None,
        },
    )
    .await?;
    assert_eq!(code(api.get("a", &get).await), 404);
    let created = api.create(&labelled("a", "create"), &post).await?;
    assert_eq!(code(api.create(&new("a"), &post).await), 409);

    let mut changed = api.get("a", &get).await?;
    changed.labels_mut().insert("step".into(), "update".into());
    let updated = api.update(&changed, &post).await?;
    assert_eq!(code(api.update(&created, &post).await), 409);
    assert_eq!(
        reason(
            api.update_status(&with_status(&updated, "Updated")?, &post)
                .await?
        ),
        "Updated"
    );

    let merge = json!({"metadata": {"labels": {"step": "merge"}}});
    api.patch("a", None, &Patch::Merge(merge.clone()), &patch)
        .await?;
    let operations =
        from_value(json!([{"op": "replace", "path": "/metadata/labels/step", "value": "json"}]))?;
    api.patch("a", None, &Patch::Json(operations), &patch)
        .await?;
    assert_eq!(
        code(api.patch("a", None, &Patch::Strategic(merge), &patch).await),
        415
    );
    let status =
        Patch::Merge(json!({"status": json!(with_status(&updated, "Patched")?)["status"]}));
    assert_eq!(
        reason(api.patch("a", None, &status, &patch).await?),
        "Updated"
    );
    assert_eq!(
        reason(api.patch("a", Some("status"), &status, &patch).await?),
        "Patched"
    );

    let manager = PatchParams::apply("verbs");
    assert_eq!(
        code(api.apply(&labelled("a", "apply"), &manager).await),
        409
    );
    let applied = api
        .apply(&labelled("a", "apply"), &manager.clone().force())
        .await?;
    assert_eq!(
        reason(
            api.apply_status(&with_status(&applied, "Applied")?, &manager.clone().force())
                .await?
        ),
        "Applied"
    );
    api.apply(&labelled("b", "new"), &manager).await?;
    api.create(&labelled("c", "new"), &post).await?;
    api.create(&new("bystander"), &post).await?;

    let mut page = ours.clone().limit(2);
    let first = api.list(&page).await?;
    page.continue_token.clone_from(&first.metadata.continue_);
    assert_eq!(
        (first.items.len(), api.list(&page).await?.items.len()),
        (2, 1)
    );

    let another = DeleteParams::default().preconditions(Preconditions {
        uid: Some("another".into()),
        resource_version: None,
    });
    assert_eq!(code(api.delete("a", &another).await), 409);
    assert!(
        api.delete("a", &DeleteParams::background())
            .await?
            .is_none()
    );
    api.delete_collection(&ours, &DeleteParams::default())
        .await?;
    assert_eq!(api.list(&ours).await?.items.len(), 0);
    let lingering = api
        .delete("bystander", &DeleteParams::foreground())
        .await?
        .context("it had no finalizer")?;
    assert!(lingering.meta().deletion_timestamp.is_some());

    let mut events = api
        .watch(
            &start,
            &WatchParams::default().fields("metadata.name=a").timeout(60),
        )
        .await?;
    let mut steps = Vec::new();
    while let WatchEvent::Added(it) | WatchEvent::Modified(it) =
        events.try_next().await?.context("no deletion was seen")?
    {
        steps.push(it.labels()["step"].clone());
    }
    steps.dedup();
    assert_eq!(steps, ["create", "update", "merge", "json", "apply"]);

    for name in ["", "..", "a/status", "a?dryRun=All"] {
        assert!(
            matches!(api.get(name, &get).await, Err(kube::Error::BuildRequest(_))),
            "{name}"
        );
    }
    Ok(())
}

/// Where no controller writes, so that every conflict is the test's own.
#[test]
fn all_verbs_work_on_all_kinds() -> Result<()> {
    let kubeconfig = Kubeconfig::read_from(CLUSTER.plane.kubeconfig())?;
    CLUSTER.plane.create_namespace("verbs")?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let config =
                Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            let client = GpuClient::new(GpuClient::from_config(config)?.into_client());
            assert_eq!(client.client().apiserver_version().await?.major, "1");
            let api: &dyn GpuApi = &client;
            let requirement = |name: &str| GpuRequirements::new(name, GpuRequirementsSpec::new(2));
            all_verbs(&*api.gpu_class_parameters(), |name| {
                GpuClassParameters::new(name, GpuClassParametersSpec::default())
            })
            .await?;
            all_verbs(&*api.gpu_requirements("verbs"), requirement).await?;
            all_verbs(&*api.node_gpu_slices("verbs"), |name| {
                NodeGpuSlices::new(name, NodeGpuSlicesSpec::new(name))
            })
            .await?;

            api.gpu_requirements("verbs")
                .create(&requirement("anywhere"), &PostParams::default())
                .await?;
            let named = ListParams::default().fields("metadata.name=anywhere");
            assert_eq!(
                api.gpu_requirements(ALL_NAMESPACES)
                    .list(&named)
                    .await?
                    .items
                    .len(),
                1
            );
            assert_eq!(
                api.gpu_requirements("default")
                    .list(&named)
                    .await?
                    .items
                    .len(),
                0
            );
            Ok(())
        })
}
