//! From the parser's tree to ours: names are resolved, and the types that are plain to see are checked.

use std::fmt;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr as Parsed, LiteralValue, operators as op};

use super::eval::{Expr, Fold, Walk};
use super::functions::{self, Style};
use super::{Fault, Meter, Program, Value, text};

/// As much of a type as is known before there is a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Any,
    Bool,
    Number,
    Text,
    List,
    Quantity,
    Version,
    Device,
    Capacities,
    CapacityDomain,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "a value",
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::Text => "a string",
            Self::List => "a list",
            Self::Quantity => "a quantity",
            Self::Version => "a version",
            Self::Device => "the device",
            Self::Capacities | Self::CapacityDomain => "a map",
        })
    }
}

impl Kind {
    fn of_member(self) -> Self {
        match self {
            Self::Capacities => Self::CapacityDomain,
            Self::CapacityDomain => Self::Quantity,
            _ => Self::Any,
        }
    }
}

type Lowered = Result<(Expr, Kind), String>;

const TYPES: [&str; 11] = [
    "bool",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "list",
    "map",
    "type",
    "null_type",
    "optional_type",
];
const NAMESPACES: [&str; 7] = [
    "cel", "optional", "sets", "strings", "lists", "format", "ip",
];

pub(super) fn lower(parsed: &IdedExpr) -> Result<(Program, Kind), String> {
    let mut scope = Scope(vec![("device", Kind::Device)], None);
    let (expr, kind) = scope.lower(parsed)?;
    let bad_literal = scope.1;
    Ok((Program { expr, bad_literal }, kind))
}

/// The variables, outermost first. One's position is its slot when the expression runs.
///
/// Beside them is the first bad literal that was met.
struct Scope<'a>(Vec<(&'a str, Kind)>, Option<String>);

impl<'a> Scope<'a> {
    fn lower(&mut self, parsed: &'a IdedExpr) -> Lowered {
        match &parsed.expr {
            Parsed::Literal(literal) => Ok(constant(literal)),
            Parsed::Ident(name) => self.variable(name),
            Parsed::Call(call) => self.call(call),
            Parsed::Select(select) => {
                let (operand, kind) = self.lower(&select.operand)?;
                let kind = match (kind, select.field.as_str()) {
                    (Kind::Device, "driver") => Kind::Text,
                    (Kind::Device, "allowMultipleAllocations") => Kind::Bool,
                    (Kind::Device, "capacity") => Kind::Capacities,
                    (Kind::Device, "attributes") => Kind::Any,
                    (Kind::Device, field) => {
                        return Err(format!(
                            "a device has no field {field}; it has driver, attributes, capacity and allowMultipleAllocations"
                        ));
                    }
                    _ => kind.of_member(),
                };
                let arguments = vec![operand, Expr::Constant(Value::text(&select.field))];
                Ok(match select.test {
                    true => (Expr::Operator(op::HAS, arguments), Kind::Bool),
                    false => (Expr::Operator(op::INDEX, arguments), kind),
                })
            }
            Parsed::List(list) => {
                let items = self.each(&list.elements)?.0.into_iter().enumerate();
                let items =
                    items.map(|(index, item)| (item, list.optional_indices.contains(&index)));
                Ok((Expr::List(items.collect()), Kind::List))
            }
            Parsed::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(it) => Ok((
                        self.lower(&it.key)?.0,
                        self.lower(&it.value)?.0,
                        it.optional,
                    )),
                    EntryExpr::StructField(_) => Err("a map cannot have fields".to_owned()),
                });
                Ok((Expr::Map(entries.collect::<Result<_, _>>()?), Kind::Any))
            }
            Parsed::Comprehension(it) => {
                let range = self.lower(&it.iter_range)?.0;
                let (start, kind) = self.lower(&it.accu_init)?;
                let both = [
                    (it.accu_var.as_str(), kind),
                    (it.iter_var.as_str(), Kind::Any),
                ];
                let proceed = self.with(&both, &it.loop_cond)?.0;
                let step = self.with(&both, &it.loop_step)?.0;
                let (result, kind) = self.with(&both[..1], &it.result)?;
                Ok((
                    Expr::Fold(Box::new(Fold {
                        range,
                        start,
                        proceed,
                        step,
                        result,
                    })),
                    kind,
                ))
            }
            Parsed::Struct(it) => Err(format!("there is no type {}", it.type_name)),
            Parsed::Unspecified => Err("the expression is incomplete".to_owned()),
        }
    }

    fn each(
        &mut self,
        parsed: impl IntoIterator<Item = &'a IdedExpr>,
    ) -> Result<(Vec<Expr>, Vec<Kind>), String> {
        parsed.into_iter().map(|it| self.lower(it)).collect()
    }

    fn with(&mut self, variables: &[(&'a str, Kind)], body: &'a IdedExpr) -> Lowered {
        self.0.extend(variables);
        let lowered = self.lower(body);
        self.0.truncate(self.0.len() - variables.len());
        lowered
    }

    fn variable(&self, name: &str) -> Lowered {
        if let Some(slot) = self.0.iter().rposition(|it| it.0 == name) {
            return Ok((Expr::Variable(slot), self.0[slot].1));
        }
        match TYPES.into_iter().find(|it| *it == name) {
            Some(name) => Ok((Expr::Constant(Value::Type(name)), Kind::Any)),
            None => Err(format!(
                "{name} is not declared; the only variable is device, and a string needs quotes"
            )),
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Lowered {
        let name = call.func_name.as_str();
        let Some(target) = call.target.as_deref() else {
            return match super::operators::known(name) {
                Some(operator) => operation(operator, self.each(&call.args)?),
                None => {
                    let arguments = self.each(&call.args)?;
                    self.1 = self.1.take().or_else(|| bad_literal(name, &arguments.0));
                    function(name, Style::Global, arguments)
                }
            };
        };
        if let Parsed::Ident(space) = &target.expr
            && NAMESPACES.contains(&space.as_str())
            && self.0.iter().all(|it| it.0 != space)
        {
            if let ("cel", "bind", [variable, value, body]) = (space.as_str(), name, &call.args[..])
            {
                let (value, kind) = self.lower(value)?;
                let (body, kind) = self.with(&[(identifier(variable)?, kind)], body)?;
                return Ok((Expr::Bind(Box::new([value, body])), kind));
            }
            return function(
                &format!("{space}.{name}"),
                Style::Global,
                self.each(&call.args)?,
            );
        }
        let (walk, variables, kind) = match (name, call.args.len()) {
            ("all", 3) => (Walk::All, 2, Kind::Bool),
            ("exists", 3) => (Walk::Exists, 2, Kind::Bool),
            ("existsOne" | "exists_one", 3) => (Walk::ExistsOne, 2, Kind::Bool),
            ("transformList", 3 | 4) => (Walk::ToList, 2, Kind::List),
            ("transformMap", 3 | 4) => (Walk::ToMap, 2, Kind::Any),
            ("optMap", 2) => (Walk::OptMap, 1, Kind::Any),
            ("optFlatMap", 2) => (Walk::OptFlatMap, 1, Kind::Any),
            ("sortBy", 2) | ("transformMapEntry", 3 | 4) => return Ok(unsupported(name)),
            _ => {
                return function(
                    name,
                    Style::Method,
                    self.each([target].into_iter().chain(&call.args))?,
                );
            }
        };
        let (variables, bodies) = call.args.split_at(variables);
        let variables = variables.iter().map(|it| Ok((identifier(it)?, Kind::Any)));
        let variables = variables.collect::<Result<Vec<_>, String>>()?;
        let range = Box::new(self.lower(target)?.0);
        let bodies = bodies.iter().map(|body| Ok(self.with(&variables, body)?.0));
        Ok((
            Expr::Walk(walk, range, bodies.collect::<Result<_, String>>()?),
            kind,
        ))
    }
}

fn constant(literal: &LiteralValue) -> (Expr, Kind) {
    let (value, kind) = match literal {
        LiteralValue::Boolean(it) => (Value::Bool(*it.inner()), Kind::Bool),
        LiteralValue::Int(it) => (Value::Int(*it.inner()), Kind::Number),
        LiteralValue::UInt(it) => (Value::Uint(*it.inner()), Kind::Number),
        LiteralValue::Double(it) => (Value::Double(*it.inner()), Kind::Number),
        LiteralValue::String(it) => (Value::text(it.inner()), Kind::Text),
        LiteralValue::Bytes(it) => (Value::Bytes(it.inner().into()), Kind::Any),
        LiteralValue::Null => (Value::Null, Kind::Any),
    };
    (Expr::Constant(value), kind)
}

/// Why a call such as `quantity('80GB')` fails on every device.
fn bad_literal(function: &str, arguments: &[Expr]) -> Option<String> {
    if !matches!(function, "quantity" | "semver") {
        return None;
    }
    let values = arguments.iter().map(|it| match it {
        Expr::Constant(value) => Some(value.clone()),
        _ => None,
    });
    let values: Vec<_> = values.collect::<Option<_>>()?;
    match functions::call(function, &values, &mut Meter::default()) {
        Err(Fault::Failed(problem)) => Some(problem),
        _ => None,
    }
}

fn identifier(parsed: &IdedExpr) -> Result<&str, String> {
    match &parsed.expr {
        Parsed::Ident(name) => Ok(name),
        _ => Err("a macro's variable must be a plain name".to_owned()),
    }
}

fn unsupported(function: &str) -> (Expr, Kind) {
    (
        Expr::Fault(Fault::Unsupported(format!("{function}()"))),
        Kind::Any,
    )
}

fn operation(operator: &'static str, (arguments, kinds): (Vec<Expr>, Vec<Kind>)) -> Lowered {
    let symbol = operator.trim_matches('_');
    let ordering = [op::LESS, op::LESS_EQUALS, op::GREATER, op::GREATER_EQUALS].contains(&operator);
    let kind = match (operator, &kinds[..]) {
        (
            _,
            [it @ (Kind::Quantity | Kind::Version), _] | [_, it @ (Kind::Quantity | Kind::Version)],
        ) if ordering => {
            return Err(format!(
                "{symbol} does not apply to {it}; write a.compareTo(b) {symbol} 0"
            ));
        }
        (_, &[a, b]) if ordering || operator == op::EQUALS || operator == op::NOT_EQUALS => {
            if a != b && a != Kind::Any && b != Kind::Any {
                return Err(format!("{symbol} cannot compare {a} with {b}"));
            }
            Kind::Bool
        }
        (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT, _) => {
            if let Some(other) = kinds
                .iter()
                .find(|it| !matches!(it, Kind::Bool | Kind::Any))
            {
                return Err(format!("{symbol} does not apply to {other}"));
            }
            Kind::Bool
        }
        (op::IN | op::NOT_STRICTLY_FALSE, _) => Kind::Bool,
        (op::INDEX, [of, _]) => of.of_member(),
        (op::OPT_INDEX | op::OPT_SELECT, _) => Kind::Any,
        (_, &[a] | &[.., a, _]) if kinds.last() == Some(&a) => a,
        _ => Kind::Any,
    };
    Ok((Expr::Operator(operator, arguments), kind))
}

fn function(name: &str, style: Style, (mut arguments, kinds): (Vec<Expr>, Vec<Kind>)) -> Lowered {
    let Some((name, kind)) = functions::signature(name, style, arguments.len())? else {
        return Ok(unsupported(name));
    };
    match (name, arguments.get_mut(1), &kinds[..]) {
        (
            "compareTo" | "isLessThan" | "isGreaterThan",
            _,
            [_, other @ (Kind::Number | Kind::Text)],
        ) => {
            return Err(format!(
                "{name}() does not take {other}; write quantity(\"...\") or semver(\"...\")"
            ));
        }
        ("matches" | "find" | "findAll", Some(argument), _) => {
            if let Expr::Constant(Value::Text(pattern)) = argument {
                *argument = match text::pattern(pattern) {
                    Ok(compiled) => Expr::Constant(Value::Pattern(compiled)),
                    Err(Fault::Failed(problem)) => return Err(problem),
                    Err(other) => Expr::Fault(other),
                };
            }
        }
        _ => {}
    }
    Ok((Expr::Function(name, arguments), kind))
}
