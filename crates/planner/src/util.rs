//! Interning, fast maps, and sums that cannot fail.

use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Index;
use std::sync::Arc;

use numaloom_accounting::Quantity;

pub(crate) type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
pub(crate) type HashSet<T> = std::collections::HashSet<T, foldhash::fast::RandomState>;

/// Equal values get one [`Id`], and are kept once.
pub(crate) struct Interner<T> {
    values: Vec<Arc<T>>,
    ids: HashMap<Arc<T>, Id<T>>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            ids: HashMap::default(),
        }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub(crate) fn intern(&mut self, value: T) -> Id<T> {
        if let Some(&id) = self.ids.get(&value) {
            return id;
        }
        let (id, value) = (Id(self.values.len(), PhantomData), Arc::new(value));
        self.values.push(value.clone());
        self.ids.insert(value, id);
        id
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = Id<T>> + use<T> {
        (0..self.values.len()).map(|it| Id(it, PhantomData))
    }
}

impl<T> Index<Id<T>> for Interner<T> {
    type Output = Arc<T>;

    fn index(&self, id: Id<T>) -> &Arc<T> {
        &self.values[id.0]
    }
}

pub(crate) struct Id<T>(pub(crate) usize, PhantomData<fn() -> T>);

// Derives would ask the same of `T`.
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

/// More than any device or node has, since Kubernetes counts in 63 bits.
const ENDLESS: Quantity = Quantity::from_units(u64::MAX);

pub(crate) fn plus(a: Quantity, b: Quantity) -> Quantity {
    a.checked_add(b).unwrap_or(ENDLESS)
}

pub(crate) fn times(a: Quantity, count: usize) -> Quantity {
    a.checked_mul(count as u64).unwrap_or(ENDLESS)
}

/// Never below 0.
pub(crate) fn minus(a: Quantity, b: Quantity) -> Quantity {
    a.checked_sub(b).unwrap_or_default().max(Quantity::ZERO)
}

/// The entry at `index`, which the list grows to hold.
pub(crate) fn grown<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}
