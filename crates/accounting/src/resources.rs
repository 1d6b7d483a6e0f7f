//! Lists of amounts by resource name, and arithmetic that says where it overflowed.

use std::collections::BTreeMap;
use std::fmt::Display;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;

use crate::error::Object;
use crate::{Error, ErrorKind, Quantity};

/// Amounts by resource name, such as `cpu`, `memory` or `hugepages-2Mi`.
pub type Resources = BTreeMap<String, Quantity>;

pub(crate) type ApiResources = BTreeMap<String, ApiQuantity>;

pub(crate) const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";

/// Kubernetes reads every amount into an `int64`.
pub(crate) const MAX_COUNT: u64 = i64::MAX.unsigned_abs();

pub(crate) fn is_hugepages(resource: &str) -> bool {
    resource.starts_with("hugepages-")
}

/// The amount of a resource, where an absent one is 0.
pub(crate) fn amount(list: &Resources, resource: &str) -> Quantity {
    list.get(resource).copied().unwrap_or_default()
}

/// The amount of a resource, where 0 means that it is not set, as it does to the kubelet.
pub(crate) fn nonzero(list: &Resources, resource: &str) -> Option<Quantity> {
    Some(amount(list, resource)).filter(|it| *it != Quantity::ZERO)
}

/// `None` where Kubernetes could not count so much. It counts CPUs in thousandths.
pub(crate) fn countable(resource: &str, quantity: Quantity) -> Option<Quantity> {
    let most = match resource {
        CPU => Quantity::from_millis(MAX_COUNT),
        _ => Quantity::from_units(MAX_COUNT),
    };
    (quantity <= most).then_some(quantity)
}

/// Adds to one entry. `None` on overflow.
pub(crate) fn add_one(list: &mut Resources, resource: &str, more: Quantity) -> Option<()> {
    let sum = countable(resource, amount(list, resource).checked_add(more)?)?;
    list.insert(resource.to_owned(), sum);
    Some(())
}

/// Keeps the larger of each pair of entries.
pub(crate) fn raise_to(list: &mut Resources, other: &Resources) {
    for (resource, &quantity) in other {
        let entry = list.entry(resource.clone()).or_insert(quantity);
        *entry = quantity.max(*entry);
    }
}

impl Object<'_> {
    /// Reads a quantity that is 0 or more.
    pub(crate) fn quantity(
        self,
        field: impl Display,
        text: &ApiQuantity,
    ) -> Result<Quantity, Error> {
        match Quantity::try_from(text) {
            Ok(quantity) if quantity >= Quantity::ZERO => Ok(quantity),
            Ok(quantity) => Err(self.error(field, ErrorKind::Negative(quantity))),
            Err(error) => Err(self.error(field, ErrorKind::BadQuantity(error))),
        }
    }

    /// Reads a quantity and adds it to an entry of `list`.
    pub(crate) fn read_into(
        self,
        field: impl Display,
        list: &mut Resources,
        resource: &str,
        text: &ApiQuantity,
    ) -> Result<(), Error> {
        let quantity = self.quantity(&field, text)?;
        add_one(list, resource, quantity).ok_or_else(|| self.error(field, ErrorKind::Overflow))
    }

    pub(crate) fn resources(
        self,
        field: impl Display,
        list: Option<&ApiResources>,
    ) -> Result<Resources, Error> {
        let mut read = Resources::new();
        for (name, text) in list.into_iter().flatten() {
            self.read_into(format_args!("{field}[{name}]"), &mut read, name, text)?;
        }
        Ok(read)
    }

    /// Adds `more`, which was found at `field`, to `list`.
    pub(crate) fn add<'a>(
        self,
        field: impl Display,
        list: &mut Resources,
        more: impl IntoIterator<Item = (&'a String, &'a Quantity)>,
    ) -> Result<(), Error> {
        more.into_iter().try_for_each(|(name, &quantity)| {
            add_one(list, name, quantity)
                .ok_or_else(|| self.error(format_args!("{field}[{name}]"), ErrorKind::Overflow))
        })
    }
}
