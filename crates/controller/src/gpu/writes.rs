//! Takes one object's steps, and writes its status.
//!
//! Every write names the version that it was decided on, so a cache that lags costs a conflict and harms nothing.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use numaloom_crds::condition::READY;
use numaloom_daemon::cluster::{ApiError, ask};
use numaloom_daemon::condition::Finding;
use numaloom_daemon::describe;
use serde_json::json;
use tokio::sync::mpsc;

use super::kinds::{Child, Kind, Parent};
use super::step::{Step, is_bad_news, new_status, step};
use crate::FIELD_MANAGER;

/// Enough to look, delete, create and look again. More means that someone else keeps changing the child.
const MOST_STEPS: usize = 6;

/// An Event that is yet to be recorded.
pub(super) struct News {
    pub(super) regarding: ObjectReference,
    pub(super) is_warning: bool,
    pub(super) reason: &'static str,
    pub(super) note: String,
}

pub(super) struct Writer<'a, K: Kind> {
    parent: &'a Parent<K>,
    parents: Api<K>,
    children: Api<K::Child>,
    news: &'a mpsc::Sender<News>,
}

impl<'a, K: Kind> Writer<'a, K> {
    pub(super) fn new(
        client: &Client,
        parent: &'a Parent<K>,
        news: &'a mpsc::Sender<News>,
    ) -> Self {
        let (parents, children) = parent.object.apis(client);
        Self {
            parent,
            parents,
            children,
            news,
        }
    }

    /// Returns whether all went well.
    pub(super) async fn reconcile(&self, child: Option<Child>, satisfiable: &Finding) -> bool {
        let (kind, key) = (K::kind(&()), &self.parent.key);
        let settled = self.settle(child).await;
        let ready = settled.clone().unwrap_or_else(|problem| {
            tracing::warn!(%kind, key, "{problem}");
            Finding::new(READY, Some(false), "WriteFailed", problem)
        });
        match self.write_status([&ready, satisfiable]).await {
            // The watch brings the newer object, or its end.
            Err(error) if !is_outdated(&error) => {
                tracing::warn!(%kind, key, "cannot write the status: {}", describe(&error));
                false
            }
            _ => settled.is_ok(),
        }
    }

    async fn settle(&self, mut child: Option<Child>) -> Result<Finding, String> {
        let (kind, existed) = (K::Child::kind(&()), child.is_some());
        let cannot = |error: ApiError| format!("cannot write the {kind}: {}", describe(&error));
        for _ in 0..MOST_STEPS {
            let written = match step(self.parent, child.as_ref()) {
                Step::Rest(ready) => return Ok(ready),
                step => self.take(step, child.as_ref()).await,
            };
            let present = match written {
                Ok(Some(stored)) if existed => {
                    self.tell(false, "Replaced", format!("the {kind} has the new spec; claims that are allocated keep what they have"));
                    Some(stored)
                }
                Ok(Some(stored)) => {
                    self.tell(false, "Created", format!("created the {kind}"));
                    Some(stored)
                }
                Ok(None) => None,
                Err(error) if is_outdated(&error) => {
                    ask(self.children.get_opt(&self.parent.object.name_any()))
                        .await
                        .map_err(cannot)?
                }
                Err(error) => return Err(cannot(error)),
            };
            child = present.as_ref().map(Child::of::<K>);
        }
        Err(format!(
            "cannot write the {kind}: something else keeps changing it"
        ))
    }

    /// Returns the child that it wrote, or `None` after a deletion.
    async fn take(&self, step: Step, child: Option<&Child>) -> Result<Option<K::Child>, ApiError> {
        let (object, wanted) = (&self.parent.object, self.parent.object.child().ok());
        let name = object.name_any();
        let (uid, resource_version) = child.map_or((None, None), |it| {
            (it.uid.clone(), it.resource_version.clone())
        });
        let update = wanted.as_ref().and_then(K::update);
        match (step, wanted, update) {
            (Step::Create, Some(mut wanted), _) => {
                wanted
                    .owner_references_mut()
                    .extend(object.controller_owner_ref(&()).map(|mut owner| {
                        // Setting it takes a further permission on some clusters, and nothing needs it.
                        owner.block_owner_deletion = None;
                        owner
                    }));
                let options = PostParams {
                    field_manager: Some(FIELD_MANAGER.to_owned()),
                    dry_run: false,
                };
                ask(self.children.create(&options, &wanted)).await.map(Some)
            }
            (Step::Change, _, Some(mut patch)) => {
                patch["metadata"] = json!({"resourceVersion": resource_version});
                ask(self
                    .children
                    .patch(&name, &patch_options(), &Patch::Merge(patch)))
                .await
                .map(Some)
            }
            _ => {
                let options = DeleteParams::default().preconditions(Preconditions {
                    uid,
                    resource_version,
                });
                ask(self.children.delete(&name, &options))
                    .await
                    .map(|_| None)
            }
        }
    }

    async fn write_status(&self, findings: [&Finding; 2]) -> Result<(), ApiError> {
        let object = &self.parent.object;
        let Some(status) = new_status(object, findings) else {
            return Ok(());
        };
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status}),
        );
        ask(self
            .parents
            .patch_status(&object.name_any(), &patch_options(), &patch))
        .await?;
        // An invalid spec is the reason of both.
        let [ready, satisfiable] = findings;
        let distinct = [
            Some(ready),
            Some(satisfiable).filter(|it| it.reason != ready.reason),
        ];
        for finding in distinct
            .into_iter()
            .flatten()
            .filter(|it| is_bad_news(object, it))
        {
            self.tell(true, finding.reason, finding.message.clone());
        }
        Ok(())
    }

    /// Events are a courtesy: with too many waiting, it is dropped.
    fn tell(&self, is_warning: bool, reason: &'static str, note: String) {
        let regarding = self.parent.object.object_ref(&());
        let _ = self.news.try_send(News {
            regarding,
            is_warning,
            reason,
            note,
        });
    }
}

fn patch_options() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.to_owned()),
        ..PatchParams::default()
    }
}

fn is_outdated(error: &ApiError) -> bool {
    matches!(error.code(), Some(404 | 409))
}
