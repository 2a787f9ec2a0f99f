//! Functions that compare their arguments, pick one, or cast it.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, internal_err};
use datafusion::functions::math::isnan;
use datafusion::logical_expr::{Expr, Operator, cast as arrow_cast, try_cast};

use super::call::{Call, Callee};
use crate::exec::values::cast::CastKind;
use crate::exec::values::family::Family;
use crate::exec::values::rules::{Use, canonical};
use crate::exec::values::typed::Typed;

pub(super) fn compare(mut call: Call) -> Result<Typed> {
    let Callee::Operator(operator) = call.callee else { return internal_err!("{} is no operator", call.name) };
    let [left, right] = call.take()?;
    call.rules.compare(left, operator, right)
}

pub(super) fn coalesce(call: Call) -> Result<Typed> {
    call.rules.coalesce(call.arguments, if call.name == "coalesce" { Use::Choose } else { Use::Combine })
}

pub(super) fn if_else(mut call: Call) -> Result<Typed> {
    let [condition] = call.take()?;
    call.rules.case(vec![condition], call.arguments, Use::Combine)
}

pub(super) fn nvl2(mut call: Call) -> Result<Typed> {
    let [tested] = call.take()?;
    call.rules.case(vec![tested.map(DataType::Boolean, Expr::is_not_null)], call.arguments, Use::Combine)
}

/// The result has the type of the first argument, whatever it is compared with.
pub(super) fn nullif(mut call: Call) -> Result<Typed> {
    let [value, unwanted] = call.take()?;
    let rules = call.rules;
    rules.sharing(value, |value| {
        let is_unwanted = rules.compare(value.clone(), Operator::Eq, unwanted)?;
        rules.case(vec![is_unwanted], vec![Typed::null(&DataType::Null), value], Use::Choose)
    })
}

pub(super) fn nanvl(mut call: Call) -> Result<Typed> {
    let [value, instead] = call.take()?;
    call.rules.sharing(call.convert(value, &DataType::Float64)?, |value| {
        call.rules.case(vec![call.scalar(isnan(), vec![value.clone()])?], vec![instead, value], Use::Choose)
    })
}

/// `greatest` and `least`, which pass over NULL.
pub(super) fn extreme(mut call: Call) -> Result<Typed> {
    let rules = call.rules;
    let values = std::mem::take(&mut call.arguments);
    if !values.iter().any(|value| value.is_quotient() || value.family() == Family::Interval) {
        return call.with(rules.unified(values, Use::Choose)?.into_iter().map(canonical).collect());
    }
    let beats = if call.name == "least" { Operator::Lt } else { Operator::Gt };
    let mut values = values.into_iter();
    let first = values.next().unwrap_or_else(|| Typed::null(&DataType::Null));
    values.try_fold(first, |best, next| {
        rules.sharing(best, |best| {
            rules.sharing(next, |next| {
                let conditions = vec![
                    best.clone().map(DataType::Boolean, Expr::is_null),
                    rules.compare(next.clone(), beats, best.clone())?,
                ];
                rules.case(conditions, vec![next.clone(), next, best], Use::Choose)
            })
        })
    })
}

/// The casts that are functions. They name their type in full, so a number may become a time, in that type's unit.
pub(super) fn cast(call: Call) -> Result<Typed> {
    let (rules, is_try) = (call.rules, call.name.contains("try"));
    let value = call.arguments[0].clone();
    let ty = call.keep()?.ty().clone();
    let families = [value.family(), Family::of(&ty)];
    if families.contains(&Family::Integer) && families.iter().any(|family| family.is_temporal()) {
        let cast = if is_try { try_cast } else { arrow_cast };
        return Ok(value.map(ty.clone(), |expr| cast(expr, ty)).deeper());
    }
    rules.cast(value, &ty, if is_try { CastKind::Try } else { CastKind::Written })
}
