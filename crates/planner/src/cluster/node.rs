//! A node's own resources and taints, apart from its devices.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as api;
use numaloom_accounting::{Quantity, Resources};
use smol_str::SmolStr;

use crate::Error;
use crate::error::Object;
use crate::reach::Identity;
use crate::taints::Taint;
use crate::util::{minus, plus};

pub(super) const PODS: &str = "pods";
pub(super) const ONE: Quantity = Quantity::from_units(1);
pub(super) const CORDON: &str = "node.kubernetes.io/unschedulable";
pub(super) const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub(super) const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// The kubelet's default, for a Node written by hand.
const DEFAULT_PODS: u64 = 110;

pub(super) struct Node {
    pub(super) identity: Identity,
    pub(super) taints: Vec<Taint>,
    pub(super) stocks: Vec<Stock>,
    pub(super) tenants: Vec<Tenant>,
}

pub(super) struct Stock {
    pub(super) resource: SmolStr,
    pub(super) allocatable: Quantity,
    pub(super) requested: Quantity,
}

pub(super) struct Tenant {
    pub(super) name: Arc<str>,
    /// In the order of the stocks.
    pub(super) requests: Box<[Quantity]>,
}

impl Node {
    pub(super) fn read(node: &api::Node) -> Result<Self, Error> {
        let object = Object::new("Node", &node.metadata);
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let (field, listed) = match status.and_then(|it| it.allocatable.as_ref()) {
            Some(allocatable) => ("allocatable", Some(allocatable)),
            None => ("capacity", status.and_then(|it| it.capacity.as_ref())),
        };
        let stock = |resource: &str, allocatable| Stock {
            resource: resource.into(),
            allocatable,
            requested: Quantity::ZERO,
        };
        let stocks = listed.into_iter().flatten();
        let stocks = stocks.map(|(name, it)| {
            Ok(stock(
                name,
                object.quantity(format_args!("status.{field}[{name}]"), it)?,
            ))
        });
        let mut stocks = stocks.collect::<Result<Vec<_>, Error>>()?;
        if stocks.iter().all(|it| it.resource != PODS) {
            stocks.push(stock(PODS, Quantity::from_units(DEFAULT_PODS)));
        }

        // The control plane turns these two states into taints, and pods can tolerate them as such.
        let ready = status
            .iter()
            .flat_map(|it| &it.conditions)
            .flatten()
            .find(|it| it.type_ == "Ready");
        let unready = ready.filter(|it| it.status != "True").map(|it| {
            if it.status == "False" {
                NOT_READY
            } else {
                UNREACHABLE
            }
        });
        let cordon = spec
            .filter(|it| it.unschedulable == Some(true))
            .map(|_| CORDON);
        let implied = unready
            .into_iter()
            .chain(cordon)
            .filter_map(|key| Taint::new(key, None, "NoSchedule"));
        let written = spec.iter().flat_map(|it| &it.taints).flatten();
        let taints = implied
            .chain(written.filter_map(|it| Taint::new(&it.key, it.value.as_deref(), &it.effect)))
            .collect();

        let labels = node
            .metadata
            .labels
            .iter()
            .flatten()
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        Ok(Self {
            identity: Identity {
                name: object.name().into(),
                labels,
            },
            taints,
            stocks,
            tenants: Vec::new(),
        })
    }

    pub(super) fn name(&self) -> String {
        self.identity.name.to_string()
    }

    pub(super) fn stock(&self, resource: &str) -> Option<&Stock> {
        self.stocks.iter().find(|it| it.resource == resource)
    }

    pub(super) fn free(&self, resource: &str) -> Quantity {
        self.stock(resource)
            .map_or(Quantity::ZERO, |it| minus(it.allocatable, it.requested))
    }

    pub(super) fn allocatable(&self, resource: &str) -> Quantity {
        self.stock(resource)
            .map_or(Quantity::ZERO, |it| it.allocatable)
    }

    pub(super) fn admit(&mut self, name: Arc<str>, requests: &Resources) {
        let book = |stock: &mut Stock| {
            let amount = if stock.resource == PODS {
                Some(&ONE)
            } else {
                requests.get(stock.resource.as_str())
            };
            let amount = amount.copied().unwrap_or_default();
            stock.requested = plus(stock.requested, amount);
            amount
        };
        let requests = self.stocks.iter_mut().map(book).collect();
        self.tenants.push(Tenant { name, requests });
    }

    pub(super) fn evict_last(&mut self) {
        let Some(tenant) = self.tenants.pop() else {
            return;
        };
        for (stock, amount) in self.stocks.iter_mut().zip(tenant.requests) {
            stock.requested = minus(stock.requested, amount);
        }
    }
}
