//! DeviceClasses, and the specs of claims, in a form that can be compared and hashed.

use std::fmt::Display;

use k8s_openapi::api::resource::v1::{self as api, DeviceClass, ResourceClaimSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use numaloom_accounting::Quantity;
use smol_str::SmolStr;

use crate::Error;
use crate::error::{Object, given};
use crate::selectors::{ExpressionId, Selectors};
use crate::taints::Toleration;
use crate::util::{HashMap, Id, Interner};

/// The API's limit on a claim's devices, and on each of its lists.
pub(crate) const MAX_PER_CLAIM: usize = 32;

/// All that claims are made of.
#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) selectors: Selectors,
    pub(crate) classes: HashMap<SmolStr, Class>,
    pub(crate) specs: Interner<Spec>,
    /// Claims' `config` lists, which cannot be hashed, by their JSON.
    config_ids: HashMap<Vec<u8>, usize>,
    pub(crate) configs: Vec<Vec<api::DeviceClaimConfiguration>>,
}

pub(crate) struct Class {
    pub(crate) selectors: Vec<ExpressionId>,
    pub(crate) config: Vec<api::DeviceClassConfiguration>,
    extended_resource: Option<String>,
    created: Option<Time>,
}

/// The selectors of a class. A pod that names a class which does not exist is refused before any are needed.
pub(crate) fn of_class<'a>(classes: &'a HashMap<SmolStr, Class>, name: &str) -> &'a [ExpressionId] {
    classes.get(name).map_or(&[], |it| &it.selectors)
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Spec {
    pub(crate) requests: Vec<Request>,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) config: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub(crate) name: SmolStr,
    /// One for `exactly`, or those of `firstAvailable`.
    pub(crate) wants: Vec<Want>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Want {
    /// `request` or `request/subrequest`.
    pub(crate) name: SmolStr,
    pub(crate) class: SmolStr,
    pub(crate) selectors: Vec<ExpressionId>,
    /// `None` for `All`.
    pub(crate) count: Option<usize>,
    pub(crate) admin: bool,
    pub(crate) capacities: Vec<(SmolStr, Quantity)>,
    pub(crate) tolerations: Vec<Toleration>,
    pub(crate) derived: Vec<(SmolStr, ExpressionId)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Constraint {
    pub(crate) attribute: SmolStr,
    pub(crate) distinct: bool,
    /// Empty for all.
    pub(crate) requests: Vec<String>,
}

impl Spec {
    pub(crate) fn wants(&self) -> impl Iterator<Item = &Want> {
        self.requests.iter().flat_map(|it| &it.wants)
    }

    pub(crate) fn wants_mut(&mut self) -> impl Iterator<Item = &mut Want> {
        self.requests.iter_mut().flat_map(|it| &mut it.wants)
    }
}

impl Want {
    pub(crate) fn asks(&self, capacity: &str) -> Option<Quantity> {
        self.capacities
            .iter()
            .find(|it| it.0 == capacity)
            .map(|it| it.1)
    }

    /// Whether one of these names is its own, or its request's.
    pub(crate) fn is_named(&self, names: &[String]) -> bool {
        let request = self.name.split('/').next();
        names
            .iter()
            .any(|it| *it == self.name || Some(it.as_str()) == request)
    }
}

impl Constraint {
    pub(crate) fn covers(&self, want: &Want) -> bool {
        self.requests.is_empty() || want.is_named(&self.requests)
    }
}

impl Catalog {
    pub(crate) fn add_class(&mut self, class: &DeviceClass) -> Result<(), Error> {
        let object = Object::new("DeviceClass", &class.metadata);
        let spec = class.spec.clone().unwrap_or_default();
        let read = Class {
            selectors: self.read_selectors(object, "spec", &spec.selectors)?,
            config: spec.config.unwrap_or_default(),
            extended_resource: spec.extended_resource_name,
            created: class.metadata.creation_timestamp.clone(),
        };
        self.classes.insert(object.name().into(), read);
        Ok(())
    }

    /// The claim that the scheduler makes for an extended resource, if a class backs it. The newest class wins.
    pub(crate) fn extended_claim(&mut self, resource: &str, count: usize) -> Option<Id<Spec>> {
        let implied = resource.strip_prefix("deviceclass.resource.kubernetes.io/");
        let backing = (self.classes.iter()).filter(|(name, it)| {
            implied == Some(name.as_str()) || it.extended_resource.as_deref() == Some(resource)
        });
        let (class, _) =
            backing.max_by_key(|(name, it)| (&it.created, std::cmp::Reverse(*name)))?;
        let name = SmolStr::new_static("extended");
        let want = Want {
            name: name.clone(),
            class: class.clone(),
            count: Some(count),
            ..Want::default()
        };
        Some(self.specs.intern(Spec {
            requests: vec![Request {
                name,
                wants: vec![want],
            }],
            ..Spec::default()
        }))
    }

    pub(crate) fn read_spec(
        &mut self,
        object: Object<'_>,
        field: &str,
        spec: Option<&ResourceClaimSpec>,
    ) -> Result<Id<Spec>, Error> {
        let mut read = Spec::default();
        let Some(devices) = spec.and_then(|it| it.devices.as_ref()) else {
            return Ok(self.specs.intern(read));
        };
        let field = format!("{field}.devices");
        for (index, request) in listed(object, format_args!("{field}.requests"), &devices.requests)?
        {
            let field = format!("{field}.requests[{index}]");
            read.requests
                .push(self.read_request(object, &field, request)?);
        }
        for (index, constraint) in listed(
            object,
            format_args!("{field}.constraints"),
            &devices.constraints,
        )? {
            let field = format!("{field}.constraints[{index}]");
            let (attribute, distinct, part) =
                match (&constraint.match_attribute, &constraint.distinct_attribute) {
                    (Some(attribute), None) => (attribute, false, "matchAttribute"),
                    (None, Some(attribute)) => (attribute, true, "distinctAttribute"),
                    _ => {
                        return Err(
                            object.error(field, "set one of matchAttribute and distinctAttribute")
                        );
                    }
                };
            if !attribute.contains('/') {
                let problem = format_args!(
                    "{attribute:?} needs a domain, as in resource.kubernetes.io/numaNode"
                );
                return Err(object.error(format_args!("{field}.{part}"), problem));
            }
            let requests = constraint.requests.clone().unwrap_or_default();
            if let Some(unknown) = requests
                .chunks(1)
                .find(|name| !read.wants().any(|it| it.is_named(name)))
            {
                let problem = format_args!("the claim has no request {:?}", unknown[0]);
                return Err(object.error(format_args!("{field}.requests"), problem));
            }
            read.constraints.push(Constraint {
                attribute: attribute.into(),
                distinct,
                requests,
            });
        }
        read.config = devices.config.as_ref().map(|config| {
            *self
                .config_ids
                .entry(serde_json::to_vec(config).unwrap_or_default())
                .or_insert_with(|| {
                    self.configs.push(config.clone());
                    self.configs.len() - 1
                })
        });
        Ok(self.specs.intern(read))
    }

    fn read_request(
        &mut self,
        object: Object<'_>,
        field: &str,
        request: &api::DeviceRequest,
    ) -> Result<Request, Error> {
        let choices: Vec<_> = listed(
            object,
            format_args!("{field}.firstAvailable"),
            &request.first_available,
        )?
        .collect();
        let wants = match (&request.exactly, choices.is_empty()) {
            (Some(exactly), true) => {
                vec![self.read_want(object, &format!("{field}.exactly"), &request.name, exactly)?]
            }
            (None, false) => {
                let read = |(index, choice): (usize, &api::DeviceSubRequest)| {
                    let choice = choice.clone();
                    let exactly = api::ExactDeviceRequest {
                        admin_access: None,
                        allocation_mode: choice.allocation_mode,
                        capacity: choice.capacity,
                        count: choice.count,
                        derived_attributes: choice.derived_attributes,
                        device_class_name: choice.device_class_name,
                        selectors: choice.selectors,
                        tolerations: choice.tolerations,
                    };
                    let name = format!("{}/{}", request.name, choice.name);
                    self.read_want(
                        object,
                        &format!("{field}.firstAvailable[{index}]"),
                        &name,
                        &exactly,
                    )
                };
                choices.into_iter().map(read).collect::<Result<_, _>>()?
            }
            _ => return Err(object.error(field, "set one of exactly and firstAvailable")),
        };
        Ok(Request {
            name: request.name.as_str().into(),
            wants,
        })
    }

    fn read_want(
        &mut self,
        object: Object<'_>,
        field: &str,
        name: &str,
        it: &api::ExactDeviceRequest,
    ) -> Result<Want, Error> {
        if it.device_class_name.is_empty() {
            return Err(object.error(
                format_args!("{field}.deviceClassName"),
                "name a DeviceClass",
            ));
        }
        let count = match (
            given(&it.allocation_mode),
            usize::try_from(it.count.unwrap_or(1)),
        ) {
            (Some("All"), _) => None,
            // To the API server, 0 is the same as none.
            (Some("ExactCount") | None, Ok(count)) => Some(count.max(1)),
            (Some("ExactCount") | None, Err(_)) => {
                return Err(object.error(format_args!("{field}.count"), "it must be 1 or more"));
            }
            (Some(other), _) => {
                let problem = format_args!("{other:?} is neither ExactCount nor All");
                return Err(object.error(format_args!("{field}.allocationMode"), problem));
            }
        };
        let capacities = it
            .capacity
            .iter()
            .flat_map(|it| &it.requests)
            .flatten()
            .map(|(name, amount)| {
                Ok((
                    name.into(),
                    object.quantity(format_args!("{field}.capacity.requests[{name}]"), amount)?,
                ))
            });
        let selectors = self.read_selectors(object, field, &it.selectors)?;
        let derived = listed(
            object,
            format_args!("{field}.derivedAttributes"),
            &it.derived_attributes,
        )?
        .map(|(index, it)| {
            let field = format_args!("{field}.derivedAttributes[{index}].expression");
            Ok((
                it.name.as_str().into(),
                self.selectors
                    .compile(object, field, &it.expression, false)?,
            ))
        });
        Ok(Want {
            name: name.into(),
            class: it.device_class_name.as_str().into(),
            selectors,
            count,
            admin: it.admin_access == Some(true),
            capacities: capacities.collect::<Result<_, Error>>()?,
            tolerations: it
                .tolerations
                .iter()
                .flatten()
                .map(Toleration::of_request)
                .collect(),
            derived: derived.collect::<Result<_, Error>>()?,
        })
    }

    fn read_selectors(
        &mut self,
        object: Object<'_>,
        field: &str,
        selectors: &Option<Vec<api::DeviceSelector>>,
    ) -> Result<Vec<ExpressionId>, Error> {
        let read = |(index, selector): (usize, &api::DeviceSelector)| {
            let field = format_args!("{field}.selectors[{index}]");
            let cel = selector
                .cel
                .as_ref()
                .ok_or_else(|| object.error(field, "it has no cel.expression"))?;
            self.selectors.compile(
                object,
                format_args!("{field}.cel.expression"),
                &cel.expression,
                true,
            )
        };
        listed(object, format_args!("{field}.selectors"), selectors)?
            .map(read)
            .collect()
    }
}

fn listed<'a, T, F: Display>(
    object: Object<'_>,
    field: F,
    list: &'a Option<Vec<T>>,
) -> Result<std::iter::Enumerate<std::slice::Iter<'a, T>>, Error> {
    match list.as_deref().unwrap_or_default() {
        list if list.len() > MAX_PER_CLAIM => Err(object.error(
            field,
            format_args!(
                "it has {} entries; the limit is {MAX_PER_CLAIM}",
                list.len()
            ),
        )),
        list => Ok(list.iter().enumerate()),
    }
}
