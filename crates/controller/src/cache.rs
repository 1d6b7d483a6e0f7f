//! The little that is kept of each watched object.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::Bound;

use kube::runtime::watcher::Event;
use kube::{Api, Resource, ResourceExt};
use numaloom_daemon::cluster;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

/// What a [`Cache`] keeps of one object.
pub(crate) trait Entry: PartialEq + Sized {
    type Object: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static;

    /// Never changes during the object's life.
    fn key(object: &Self::Object) -> String {
        match object.namespace() {
            Some(namespace) => format!("{namespace}/{}", object.name_any()),
            None => object.name_any(),
        }
    }

    fn keep(object: Self::Object) -> Self;
}

/// The objects of one kind. Subscribers wake only when something that is kept has changed.
pub(crate) struct Cache<T>(watch::Sender<Entries<T>>);

pub(crate) struct Entries<T> {
    by_key: BTreeMap<String, T>,
    /// Whether a whole list has been read.
    pub(crate) complete: bool,
    /// The keys of a list that is being read.
    listed: HashSet<String>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(watch::Sender::new(Entries {
            by_key: BTreeMap::new(),
            complete: false,
            listed: HashSet::new(),
        }))
    }
}

impl<T: Entry> Cache<T> {
    /// Must not be held across an `await`.
    pub(crate) fn read(&self) -> watch::Ref<'_, Entries<T>> {
        self.0.borrow()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Entries<T>> {
        self.0.subscribe()
    }

    pub(crate) async fn until_complete(&self) {
        // It fails only when the sender is gone, and `self` has it.
        let _ = self.subscribe().wait_for(|entries| entries.complete).await;
    }

    /// Fills the cache, and tells `report` why it cannot while it is still incomplete. It never returns.
    pub(crate) async fn follow(
        &self,
        api: Api<T::Object>,
        fields: &str,
        report: impl Fn(String),
        on_change: impl Fn(&T),
    ) {
        cluster::watch(api, fields, |event| match event {
            Ok(event) => self.apply(event, &on_change),
            Err(problem) if !self.read().complete => report(problem),
            Err(_) => {}
        })
        .await;
    }

    /// A new list updates the entries in place, so they stay readable and are never held twice.
    pub(crate) fn apply(&self, event: Event<T::Object>, on_change: impl Fn(&T)) {
        let put = |entries: &mut Entries<T>, object| {
            let (key, entry) = (T::key(&object), T::keep(object));
            let differs = entries.by_key.get(&key) != Some(&entry);
            if differs {
                on_change(&entry);
                entries.by_key.insert(key, entry);
            }
            differs
        };
        self.0.send_if_modified(|entries| match event {
            Event::Apply(object) => put(entries, object),
            Event::Delete(object) => entries.by_key.remove(&T::key(&object)).is_some(),
            Event::Init => {
                entries.listed.clear();
                false
            }
            Event::InitApply(object) => {
                entries.listed.insert(T::key(&object));
                put(entries, object)
            }
            Event::InitDone => {
                let listed = std::mem::take(&mut entries.listed);
                entries.by_key.retain(|key, _| listed.contains(key));
                entries.complete = true;
                true
            }
        });
    }
}

impl<T> Entries<T> {
    pub(crate) fn get(&self, key: &str) -> Option<&T> {
        self.by_key.get(key)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        self.by_key.values()
    }

    /// The entries whose keys are `group/...`.
    pub(crate) fn within(&self, group: &str) -> impl Iterator<Item = &T> {
        let prefix = format!("{group}/");
        (self.by_key)
            .range((Bound::Included(prefix.clone()), Bound::Unbounded))
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .map(|(_, entry)| entry)
    }
}

/// A value as its JSON, which takes a fraction of the memory that Kubernetes' wide structs and their maps do.
#[derive(PartialEq)]
pub(crate) struct Packed<T>(Box<[u8]>, PhantomData<T>);

impl<T: Serialize + DeserializeOwned + Default> Packed<T> {
    /// For types that were read from JSON, which cannot fail in either direction.
    pub(crate) fn new(value: &T) -> Self {
        let json = serde_json::to_vec(value).unwrap_or_default();
        Self(json.as_slice().into(), PhantomData)
    }

    pub(crate) fn unpack(&self) -> T {
        serde_json::from_slice(&self.0).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    #[derive(PartialEq)]
    struct Size(usize);

    impl Entry for Size {
        type Object = ConfigMap;

        fn keep(object: ConfigMap) -> Self {
            Self(object.data.unwrap_or_default().len())
        }
    }

    fn object(namespace: &str, name: &str, value: &str) -> ConfigMap {
        let metadata = json!({"namespace": namespace, "name": name});
        serde_json::from_value(json!({"metadata": metadata, "data": {"key": value}})).unwrap()
    }

    #[test]
    fn a_change_to_what_is_not_kept_wakes_nobody() {
        let cache = Cache::<Size>::default();
        cache.apply(Event::Apply(object("a", "x", "old")), |_| ());
        let subscriber = cache.subscribe();
        cache.apply(Event::Apply(object("a", "x", "new")), |_| panic!());
        assert!(!subscriber.has_changed().unwrap());
        cache.apply(Event::Delete(object("a", "x", "new")), |_| ());
        assert!(subscriber.has_changed().unwrap());
    }

    #[test]
    fn a_new_list_drops_what_it_lacks_only_at_its_end() {
        let cache = Cache::<Size>::default();
        for (namespace, name) in [("a", "gone"), ("a", "kept"), ("a-b", "kept")] {
            cache.apply(Event::Apply(object(namespace, name, "")), |_| ());
        }
        cache.apply(Event::Init, |_| ());
        for namespace in ["a", "a-b"] {
            cache.apply(Event::InitApply(object(namespace, "kept", "")), |_| ());
        }
        assert_eq!(cache.read().within("a").count(), 2);
        cache.apply(Event::InitDone, |_| ());
        assert_eq!(cache.read().within("a").count(), 1);
        assert!(cache.read().get("a/gone").is_none());
    }
}
