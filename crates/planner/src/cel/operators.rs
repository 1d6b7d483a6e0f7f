//! The operators that need all their operands.

use cel::common::ast::operators as op;

use super::value::no_overload;
use super::{Evaluated, Meter, Value, failed};

const ALL: [&str; 21] = [
    op::CONDITIONAL,
    op::LOGICAL_AND,
    op::LOGICAL_OR,
    op::LOGICAL_NOT,
    op::NOT_STRICTLY_FALSE,
    op::NEGATE,
    op::ADD,
    op::SUBSTRACT,
    op::MULTIPLY,
    op::DIVIDE,
    op::MODULO,
    op::EQUALS,
    op::NOT_EQUALS,
    op::LESS,
    op::LESS_EQUALS,
    op::GREATER,
    op::GREATER_EQUALS,
    op::IN,
    op::INDEX,
    op::OPT_INDEX,
    op::OPT_SELECT,
];

pub(super) fn known(name: &str) -> Option<&'static str> {
    ALL.into_iter().find(|it| *it == name)
}

pub(super) fn unary(operator: &str, operand: Value) -> Evaluated {
    match (operator, &operand) {
        (op::LOGICAL_NOT, Value::Bool(it)) => Ok(Value::Bool(!it)),
        (op::NEGATE, Value::Int(it)) => in_range(it.checked_neg()).map(Value::Int),
        (op::NEGATE, Value::Double(it)) => Ok(Value::Double(-it)),
        _ => no_overload(operator, &[operand]),
    }
}

pub(super) fn binary(operator: &str, left: Value, right: Value, meter: &mut Meter) -> Evaluated {
    let truth = match (operator, &left, &right) {
        (op::EQUALS, ..) => left.equals(&right, meter)?,
        (op::NOT_EQUALS, ..) => !left.equals(&right, meter)?,
        (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, ..) => match left
            .order(&right, meter)?
        {
            Some(order) if order.is_eq() => {
                operator == op::LESS_EQUALS || operator == op::GREATER_EQUALS
            }
            Some(order) => order.is_lt() == (operator == op::LESS || operator == op::LESS_EQUALS),
            None => return no_overload(operator, &[left, right]),
        },
        (op::IN, _, Value::List(items)) => left.position(items.iter(), meter)?.is_some(),
        (op::IN, _, Value::Map(map)) => map.find(&left, meter)?.is_some(),
        (op::HAS, ..) => member(&left, &right, meter)?.is_some(),
        (op::OPT_INDEX | op::OPT_SELECT, ..) | (op::INDEX, Value::Optional(_), _) => {
            return member(&left, &right, meter).map(Value::optional);
        }
        (op::INDEX, ..) => {
            return member(&left, &right, meter)?.map_or_else(
                || match &right {
                    Value::Text(key) => failed(format!("no such key: {key:.64}")),
                    Value::Int(index) => failed(format!("nothing at the index {index}")),
                    _ => failed("no such key"),
                },
                Ok,
            );
        }
        _ => return arithmetic(operator, left, right, meter),
    };
    Ok(Value::Bool(truth))
}

fn member(of: &Value, key: &Value, meter: &mut Meter) -> Evaluated<Option<Value>> {
    let at =
        |items: &[Value], index: Option<usize>| Ok(index.and_then(|it| items.get(it)).cloned());
    match (of, key) {
        (Value::Map(map), _) => {
            let found = map.find(key, meter)?.cloned();
            Ok(found.or_else(|| map.of_domains.then(|| Value::map(Vec::new()))))
        }
        (Value::List(items), Value::Int(index)) => at(items, (*index).try_into().ok()),
        (Value::List(items), Value::Uint(index)) => at(items, (*index).try_into().ok()),
        (Value::Optional(None), _) => Ok(None),
        (Value::Optional(Some(inner)), _) => member(inner, key, meter),
        (Value::Withheld, _) => Err(super::Fault::Withheld),
        _ => no_overload("[]", &[of.clone(), key.clone()]),
    }
}

pub(super) fn arithmetic(
    operator: &str,
    left: Value,
    right: Value,
    meter: &mut Meter,
) -> Evaluated {
    let whole = |a: i128, b: i128| match operator {
        op::DIVIDE | op::MODULO if b == 0 => failed("division by zero"),
        op::ADD => Ok(a + b),
        op::SUBSTRACT => Ok(a - b),
        op::MULTIPLY => in_range(a.checked_mul(b)),
        op::DIVIDE => Ok(a / b),
        op::MODULO => Ok(a % b),
        _ => no_overload(operator, &[left.clone(), right.clone()]),
    };
    Ok(match (operator, &left, &right) {
        (_, &Value::Int(a), &Value::Int(b)) => {
            Value::Int(in_range(whole(a.into(), b.into())?.try_into().ok())?)
        }
        (_, &Value::Uint(a), &Value::Uint(b)) => {
            Value::Uint(in_range(whole(a.into(), b.into())?.try_into().ok())?)
        }
        (op::ADD, Value::Double(a), Value::Double(b)) => Value::Double(a + b),
        (op::SUBSTRACT, Value::Double(a), Value::Double(b)) => Value::Double(a - b),
        (op::MULTIPLY, Value::Double(a), Value::Double(b)) => Value::Double(a * b),
        (op::DIVIDE, Value::Double(a), Value::Double(b)) => Value::Double(a / b),
        (op::ADD, Value::Text(a), Value::Text(b)) => {
            meter.spend_bytes(a.len() + b.len())?;
            Value::text(&[&**a, b].concat())
        }
        (op::ADD, Value::Bytes(a), Value::Bytes(b)) => {
            meter.spend_bytes(a.len() + b.len())?;
            Value::Bytes([&**a, b].concat().into())
        }
        (op::ADD, Value::List(a), Value::List(b)) => {
            meter.spend(a.len() + b.len())?;
            Value::List(a.iter().chain(b.iter()).cloned().collect())
        }
        _ => return no_overload(operator, &[left, right]),
    })
}

pub(super) fn in_range<T>(number: Option<T>) -> Evaluated<T> {
    number.map_or_else(|| failed("a number is out of range"), Ok)
}
