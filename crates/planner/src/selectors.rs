//! Each expression is compiled once, and run once for each shape of device that it meets.

use std::fmt::Display;
use std::sync::Arc;

use crate::Error;
use crate::cel::{Fault, Map, Program, Value};
use crate::devices::{Inventory, Scalar, Shape, Values};
use crate::error::Object;
use crate::util::{HashMap, Id, grown};

/// One evaluation is limited, but there may be one for every device. Past this, an expression is undecided.
const MAX_TOTAL_COST: u64 = 5_000_000;
/// What each evaluation may spend without adding to that total.
const ORDINARY_COST: u64 = 1_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ExpressionId(usize);

/// What an expression gives: a selector's boolean, or a derived attribute.
type Answer = Result<Values, Fault>;

struct Expression {
    text: String,
    program: Program,
    by_shape: Vec<Option<Answer>>,
    /// Where the shape does not settle it.
    by_device: HashMap<usize, Answer>,
    spent: u64,
}

#[derive(Default)]
pub(crate) struct Selectors {
    expressions: Vec<Expression>,
    ids: HashMap<(String, bool), ExpressionId>,
    /// Each shape as CEL sees it.
    inputs: Vec<Option<Value>>,
    /// Set when an answer rests on more than a shape.
    pub(crate) read_own_values: bool,
    pub(crate) refuses_bad_literals: bool,
}

impl Selectors {
    pub(crate) fn compile(
        &mut self,
        object: Object<'_>,
        field: impl Display,
        text: &str,
        is_selector: bool,
    ) -> Result<ExpressionId, Error> {
        let id = self.intern(object, &field, text, is_selector)?;
        match &self.expressions[id.0].program.bad_literal {
            Some(problem) if self.refuses_bad_literals => Err(object.error(field, problem)),
            _ => Ok(id),
        }
    }

    fn intern(
        &mut self,
        object: Object<'_>,
        field: impl Display,
        text: &str,
        is_selector: bool,
    ) -> Result<ExpressionId, Error> {
        let key = (text.to_owned(), is_selector);
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        let compile = if is_selector {
            Program::selector
        } else {
            Program::any
        };
        let program = compile(text).map_err(|problem| object.error(&field, problem))?;
        // An API server refuses an expression whose estimated cost is too high. This finds the plain cases.
        if let (Err(fault @ Fault::TooCostly), _) =
            program.run(device_value("", false, Vec::new(), Vec::new()))
        {
            return Err(object.error(field, fault));
        }
        let id = ExpressionId(self.expressions.len());
        let (by_shape, by_device) = Default::default();
        self.expressions.push(Expression {
            text: text.to_owned(),
            program,
            by_shape,
            by_device,
            spent: 0,
        });
        self.ids.insert(key, id);
        Ok(id)
    }

    pub(crate) fn text(&self, id: ExpressionId) -> &str {
        &self.expressions[id.0].text
    }

    /// The first selector that the device does not pass, with the fault if there was one.
    pub(crate) fn first_refusal(
        &mut self,
        selectors: &[ExpressionId],
        inventory: &Inventory,
        device: usize,
    ) -> Option<(usize, Option<Fault>)> {
        let mut answers = selectors
            .iter()
            .map(|&id| truth(self.of_device(id, inventory, device)))
            .enumerate();
        answers
            .find(|it| it.1 != Ok(true))
            .map(|(index, answer)| (index, answer.err()))
    }

    /// Whether it is certain that no device of the cluster makes these fail, when they are tried in turn.
    pub(crate) fn never_fail(&mut self, selectors: &[ExpressionId], inventory: &Inventory) -> bool {
        inventory.shapes.ids().all(|shape| {
            let mut answers = selectors
                .iter()
                .map(|&id| truth(self.of_shape(id, inventory, shape)));
            answers
                .find(|it| *it != Ok(true))
                .is_none_or(|it| it.is_ok())
        })
    }

    pub(crate) fn of_device(
        &mut self,
        id: ExpressionId,
        inventory: &Inventory,
        device: usize,
    ) -> &Answer {
        let found = &inventory.devices[device];
        if !matches!(
            self.of_shape(id, inventory, found.shape),
            Err(Fault::Withheld)
        ) {
            return self.of_shape(id, inventory, found.shape);
        }
        self.read_own_values = true;
        let Expression {
            program,
            by_device,
            spent,
            ..
        } = &mut self.expressions[id.0];
        by_device
            .entry(device)
            .or_insert_with(|| run(program, spent, input(inventory.shape(device), &found.own)))
    }

    fn of_shape(&mut self, id: ExpressionId, inventory: &Inventory, shape: Id<Shape>) -> &Answer {
        let Expression {
            program,
            by_shape,
            spent,
            ..
        } = &mut self.expressions[id.0];
        grown(by_shape, shape.0).get_or_insert_with(|| {
            let device = grown(&mut self.inputs, shape.0)
                .get_or_insert_with(|| input(&inventory.shapes[shape], &[]));
            run(program, spent, device.clone())
        })
    }
}

fn truth(answer: &Answer) -> Result<bool, Fault> {
    match answer {
        Ok(Values::One(Scalar::Bool(truth))) => Ok(*truth),
        Ok(_) => Err(Fault::Failed("it gives neither true nor false".to_owned())),
        Err(fault) => Err(fault.clone()),
    }
}

fn run(program: &Program, spent: &mut u64, device: Value) -> Answer {
    if *spent > MAX_TOTAL_COST {
        return Err(Fault::Unsupported(
            "so costly an expression on so many devices".to_owned(),
        ));
    }
    let (value, cost) = program.run(device);
    *spent += cost.saturating_sub(ORDINARY_COST);
    let scalar = |value: &Value| match value {
        Value::Bool(it) => Ok(Scalar::Bool(*it)),
        Value::Int(it) => Ok(Scalar::Int(*it)),
        Value::Text(it) => Ok(Scalar::Text(it.clone().into())),
        Value::Version(it) => Ok(Scalar::Version(it.to_string().into())),
        Value::Withheld => Err(Fault::Withheld),
        other => Err(Fault::Failed(format!(
            "it gives a value of type {}",
            other.type_name()
        ))),
    };
    match value? {
        Value::List(items) => items
            .iter()
            .map(scalar)
            .collect::<Result<_, _>>()
            .map(Values::List),
        single => scalar(&single).map(Values::One),
    }
}

/// The variable `device`. Own values that are not given are withheld.
pub(crate) fn input(shape: &Shape, own: &[Values]) -> Value {
    fn value(values: &Values, own: &[Values]) -> Value {
        let scalar = |it: &Scalar| match it {
            Scalar::Int(it) => Value::Int(*it),
            Scalar::Bool(it) => Value::Bool(*it),
            Scalar::Text(it) => Value::text(it),
            Scalar::Version(it) => it
                .parse()
                .map_or(Value::Null, |it| Value::Version(Arc::new(it))),
        };
        match values {
            Values::One(only) => scalar(only),
            Values::List(items) => Value::List(items.iter().map(scalar).collect()),
            Values::Own(index) => own.get(*index).map_or(Value::Withheld, |it| value(it, &[])),
        }
    }
    let attributes = shape
        .attributes
        .iter()
        .map(|it| (it.domain.as_str(), it.id.as_str(), value(&it.values, own)));
    let capacities = shape.capacities.iter().map(|it| {
        let (domain, id) = it.name.split_once('/').unwrap_or((&shape.driver, &it.name));
        (domain, id, Value::Quantity(it.size.into()))
    });
    device_value(
        &shape.driver,
        shape.shareable,
        attributes.collect(),
        capacities.collect(),
    )
}

/// Domain, name and value.
type Entries<'a> = Vec<(&'a str, &'a str, Value)>;

fn device_value(
    driver: &str,
    shareable: bool,
    attributes: Entries<'_>,
    capacities: Entries<'_>,
) -> Value {
    let by_domain = |mut entries: Entries<'_>| {
        entries.sort_by_key(|it| it.0);
        let domains = entries.chunk_by(|a, b| a.0 == b.0).map(|domain| {
            let members = domain
                .iter()
                .map(|(_, id, value)| (Value::text(id), value.clone()));
            (Value::text(domain[0].0), Value::map(members.collect()))
        });
        Value::Map(Arc::new(Map {
            entries: domains.collect(),
            of_domains: true,
        }))
    };
    Value::map(vec![
        (Value::text("driver"), Value::text(driver)),
        (Value::text("attributes"), by_domain(attributes)),
        (Value::text("capacity"), by_domain(capacities)),
        (
            Value::text("allowMultipleAllocations"),
            Value::Bool(shareable),
        ),
    ])
}
