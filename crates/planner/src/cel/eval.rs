//! Runs an expression. Every step is paid for, so that none can run long or fill memory.

use cel::common::ast::operators as op;

use super::value::no_overload;
use super::{Evaluated, Fault, Map, Meter, Value, failed, functions, operators};

#[derive(Debug)]
pub(super) enum Expr {
    Constant(Value),
    Fault(Fault),
    Variable(usize),
    /// Each item with whether it is optional.
    List(Vec<(Expr, bool)>),
    Map(Vec<(Expr, Expr, bool)>),
    Operator(&'static str, Vec<Expr>),
    /// A method's target is its first argument.
    Function(&'static str, Vec<Expr>),
    /// A value, and the body that sees it.
    Bind(Box<[Expr; 2]>),
    Fold(Box<Fold>),
    /// The range, perhaps a filter, and the body.
    Walk(Walk, Box<Expr>, Vec<Expr>),
}

/// What the parser makes of a macro with one variable.
#[derive(Debug)]
pub(super) struct Fold {
    pub(super) range: Expr,
    pub(super) start: Expr,
    pub(super) proceed: Expr,
    pub(super) step: Expr,
    pub(super) result: Expr,
}

/// The macros that the parser does not know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Walk {
    All,
    Exists,
    ExistsOne,
    ToList,
    ToMap,
    OptMap,
    OptFlatMap,
}

pub(super) struct Machine {
    /// A variable may hold a failure, which counts only if it is read.
    slots: Vec<Evaluated>,
    pub(super) meter: Meter,
}

impl Machine {
    pub(super) fn new(device: Value) -> Self {
        Self {
            slots: vec![Ok(device)],
            meter: Meter::default(),
        }
    }

    pub(super) fn eval(&mut self, expr: &Expr) -> Evaluated {
        self.meter.spend(1)?;
        let value = match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Fault(fault) => Err(fault.clone()),
            Expr::Variable(slot) => self.slots[*slot].clone(),
            Expr::List(items) => self.list(items),
            Expr::Map(entries) => self.map(entries),
            Expr::Operator(operator, arguments) => self.operator(operator, arguments),
            Expr::Function(name, arguments) => self.function(name, arguments),
            Expr::Bind(parts) => {
                let value = self.eval(&parts[0]);
                self.with([value], &parts[1])
            }
            Expr::Fold(fold) => self.fold(fold),
            Expr::Walk(walk @ (Walk::OptMap | Walk::OptFlatMap), range, bodies) => {
                self.map_optional(*walk, range, bodies)
            }
            Expr::Walk(walk, range, bodies) => self.walk(*walk, range, bodies),
        };
        match value {
            Ok(Value::Withheld) => Err(Fault::Withheld),
            other => other,
        }
    }

    fn with<const N: usize>(&mut self, variables: [Evaluated; N], body: &Expr) -> Evaluated {
        self.slots.extend(variables);
        let value = self.eval(body);
        self.slots.truncate(self.slots.len() - N);
        value
    }

    fn item(&mut self, expr: &Expr, optional: bool) -> Evaluated<Option<Value>> {
        match (self.eval(expr)?, optional) {
            (value, false) => Ok(Some(value)),
            (Value::Optional(value), true) => Ok(value.as_deref().cloned()),
            (other, true) => no_overload("?", &[other]),
        }
    }

    fn list(&mut self, items: &[(Expr, bool)]) -> Evaluated {
        let items = items
            .iter()
            .filter_map(|(item, optional)| self.item(item, *optional).transpose());
        Ok(Value::List(items.collect::<Evaluated<_>>()?))
    }

    fn map(&mut self, entries: &[(Expr, Expr, bool)]) -> Evaluated {
        let mut map = Map::default();
        for (key, value, optional) in entries {
            let key = self.eval(key)?;
            if map.find(&key, &mut self.meter)?.is_some() {
                return failed("a map has the same key twice");
            }
            map.entries
                .extend(self.item(value, *optional)?.map(|value| (key, value)));
        }
        Ok(Value::Map(map.into()))
    }

    fn operator(&mut self, operator: &str, arguments: &[Expr]) -> Evaluated {
        match (operator, arguments) {
            (op::LOGICAL_AND | op::LOGICAL_OR, _) => {
                let mut logic = Logic::decided_by(operator == op::LOGICAL_OR);
                for argument in arguments {
                    if logic.take(self.eval(argument))? {
                        break;
                    }
                }
                logic.result()
            }
            (op::CONDITIONAL, [condition, yes, no]) => {
                let chosen = if self.eval(condition)?.truth()? {
                    yes
                } else {
                    no
                };
                self.eval(chosen)
            }
            (op::NOT_STRICTLY_FALSE, [only]) => match self.eval(only) {
                Err(Fault::Failed(_)) => Ok(Value::Bool(true)),
                other => other,
            },
            (_, [only]) => operators::unary(operator, self.eval(only)?),
            (_, [left, right]) => {
                let (left, right) = (self.eval(left)?, self.eval(right)?);
                operators::binary(operator, left, right, &mut self.meter)
            }
            _ => no_overload(operator, &[]),
        }
    }

    fn function(&mut self, name: &str, arguments: &[Expr]) -> Evaluated {
        if let ("or" | "orValue", [first, fallback]) = (name, arguments) {
            return match self.eval(first)? {
                Value::Optional(None) => self.eval(fallback),
                Value::Optional(Some(value)) if name == "orValue" => Ok((*value).clone()),
                present @ Value::Optional(_) => Ok(present),
                other => no_overload(name, &[other]),
            };
        }
        let values = arguments
            .iter()
            .map(|it| self.eval(it))
            .collect::<Evaluated<Vec<_>>>()?;
        functions::call(name, &values, &mut self.meter)
    }

    /// A list's indexes or a map's keys, each with its value. And whether it was a map.
    fn pairs(&mut self, range: &Expr) -> Evaluated<(Vec<(Value, Value)>, bool)> {
        let (pairs, is_map) = match self.eval(range)? {
            Value::List(items) => (
                (0..).map(Value::Int).zip(items.iter().cloned()).collect(),
                false,
            ),
            Value::Map(map) => (map.entries.clone(), true),
            other => {
                return failed(format!(
                    "a value of type {} is neither a list nor a map",
                    other.type_name()
                ));
            }
        };
        self.meter.spend(Vec::len(&pairs))?;
        Ok((pairs, is_map))
    }

    fn fold(&mut self, fold: &Fold) -> Evaluated {
        let (pairs, is_map) = self.pairs(&fold.range)?;
        let mut sum = self.eval(&fold.start);
        for (key, value) in pairs {
            let item = Ok(if is_map { key } else { value });
            if !self
                .with([sum.clone(), item.clone()], &fold.proceed)?
                .truth()?
            {
                break;
            }
            sum = match self.with([sum, item], &fold.step) {
                kept @ (Ok(_) | Err(Fault::Failed(_))) => kept,
                fatal => return fatal,
            };
        }
        self.with([sum], &fold.result)
    }

    fn walk(&mut self, walk: Walk, range: &Expr, bodies: &[Expr]) -> Evaluated {
        let Some((body, filter)) = bodies.split_last() else {
            return no_overload("macro", &[]);
        };
        let mut logic = Logic::decided_by(walk == Walk::Exists);
        let mut kept = Vec::new();
        for (key, value) in self.pairs(range)?.0 {
            let variables = [Ok(key.clone()), Ok(value)];
            if let [filter] = filter
                && !self.with(variables.clone(), filter)?.truth()?
            {
                continue;
            }
            let result = self.with(variables, body);
            match walk {
                Walk::All | Walk::Exists => {
                    if logic.take(result)? {
                        break;
                    }
                }
                Walk::ExistsOne if !result.clone()?.truth()? => {}
                _ => kept.push((key, result?)),
            }
        }
        match walk {
            Walk::ExistsOne => Ok(Value::Bool(kept.len() == 1)),
            Walk::ToList => Ok(Value::List(kept.into_iter().map(|it| it.1).collect())),
            Walk::ToMap => Ok(Value::map(kept)),
            _ => logic.result(),
        }
    }

    fn map_optional(&mut self, walk: Walk, range: &Expr, bodies: &[Expr]) -> Evaluated {
        match (self.eval(range)?, bodies) {
            (Value::Optional(Some(value)), [body]) => {
                let mapped = self.with([Ok((*value).clone())], body)?;
                Ok(if walk == Walk::OptMap {
                    Value::optional(Some(mapped))
                } else {
                    mapped
                })
            }
            (none @ Value::Optional(None), _) => Ok(none),
            (other, _) => no_overload("optMap", &[other]),
        }
    }
}

/// `&&` or `||`. An operand that decides the result wins over a failure on either side of it.
struct Logic {
    decisive: bool,
    so_far: Evaluated<bool>,
}

impl Logic {
    fn decided_by(decisive: bool) -> Self {
        Self {
            decisive,
            so_far: Ok(!decisive),
        }
    }

    /// Whether this operand decides it.
    fn take(&mut self, operand: Evaluated) -> Evaluated<bool> {
        match operand.and_then(|it| it.truth()) {
            Ok(truth) if truth == self.decisive => self.so_far = Ok(truth),
            Ok(_) => {}
            Err(failure @ Fault::Failed(_)) => self.so_far = self.so_far.clone().and(Err(failure)),
            Err(fatal) => return Err(fatal),
        }
        Ok(self.so_far == Ok(self.decisive))
    }

    fn result(self) -> Evaluated {
        self.so_far.map(Value::Bool)
    }
}
