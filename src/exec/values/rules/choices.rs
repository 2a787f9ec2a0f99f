//! `CASE`, and the functions that choose one of their arguments.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{Case, Expr, Operator};
use itertools::Itertools;

use super::{Rules, Use};
use crate::exec::values::cast::CastKind;
use crate::exec::values::family::Family;
use crate::exec::values::faults::boolean_case;
use crate::exec::values::typed::Typed;

impl Rules<'_> {
    pub(super) fn case_expression(&self, case: Case) -> Result<Typed> {
        let operand = case.expr.clone().filter(|_| boolean_case::has_operand(&case));
        let (whens, thens): (Vec<_>, Vec<_>) =
            case.when_then_expr.into_iter().map(|(when, then)| (*when, *then)).unzip();
        let values = thens.into_iter().chain(case.else_expr.map(|other| *other));
        let values: Vec<_> = values.map(|value| self.resolve(value)).try_collect()?;
        let Some(operand) = operand else {
            let conditions = whens.into_iter().map(|when| self.for_operand().resolve(when)).try_collect()?;
            return self.case(conditions, values, Use::Combine);
        };
        let rules = self.for_comparison([&*operand].into_iter().chain(&whens));
        let operand = rules.resolve(*operand)?;
        let whens: Vec<_> = whens.into_iter().map(|when| rules.resolve(when)).try_collect()?;
        // DataFusion looks constants up in a table.
        if whens.iter().chain(&values).all(|value| value.literal().is_some()) && operand.family() != Family::Float {
            let mut keys = self.comparable([operand].into_iter().chain(whens).collect())?;
            let operand = keys.remove(0);
            let case = chosen(keys, self.unified(values, Use::Combine)?);
            return Ok(Typed::node(vec![case.clone(), operand], case.ty().clone(), |mut parts| {
                match parts.remove(0) {
                    Expr::Case(case) => Expr::Case(Case { expr: Some(parts.remove(0).into()), ..case }),
                    other => other,
                }
            }));
        }
        self.sharing(operand, |operand| {
            let conditions = whens.into_iter().map(|when| self.compare(operand.clone(), Operator::Eq, when));
            self.case(conditions.try_collect()?, values, Use::Combine)
        })
    }

    /// The value beside the first condition that holds. There may be one more, for all other rows.
    pub(in crate::exec::values) fn case(
        &self,
        conditions: Vec<Typed>,
        values: Vec<Typed>,
        purpose: Use,
    ) -> Result<Typed> {
        let conditions = conditions.into_iter().map(|when| self.cast(when, &DataType::Boolean, CastKind::Implicit));
        let conditions = conditions.try_collect()?;
        self.choosing(values, purpose, |values| Ok(boolean_case::kept_lazy(chosen(conditions, values))))
    }

    /// The first value that is not NULL. DataFusion would evaluate each twice, and those inside it four times.
    pub(in crate::exec::values) fn coalesce(&self, values: Vec<Typed>, purpose: Use) -> Result<Typed> {
        self.choosing(values, purpose, |mut values| {
            let mut rest = values.pop().unwrap_or_else(|| Typed::null(&DataType::Null));
            while let Some(value) = values.pop() {
                rest = self.sharing(value, |value| {
                    // Columns before it can go into the same CASE, but only one that is in no scope of its own.
                    let columns = values.iter().rev().take_while(|earlier| earlier.depth() == 0 && value.depth() == 0);
                    let count = if matches!(value.expr(), Some(Expr::Placeholder(_))) { 0 } else { columns.count() };
                    let mut all = values.split_off(values.len() - count);
                    all.push(value);
                    let has_value = all.iter().map(|value| value.clone().map(DataType::Boolean, Expr::is_not_null));
                    let conditions = has_value.collect();
                    all.push(rest);
                    Ok(boolean_case::kept_lazy(chosen(conditions, all)))
                })?;
                rest = self.within_depth(rest)?;
            }
            Ok(rest)
        })
    }

    /// Lets `choose` pick among the values in one type. A quotient stays a fraction, so that what follows is exact too.
    fn choosing(
        &self,
        values: Vec<Typed>,
        purpose: Use,
        choose: impl FnOnce(Vec<Typed>) -> Result<Typed>,
    ) -> Result<Typed> {
        let is_exact = |value: &Typed| value.family().is_exact() || value.family() == Family::Null;
        if values.iter().any(Typed::is_quotient) && values.iter().all(is_exact) {
            return Ok(choose(values.into_iter().map(Typed::into_fraction).collect())?.into_quotient());
        }
        choose(self.unified(values, purpose)?.into_iter().map(Typed::finished).collect())
    }
}

/// A `CASE` of values that have one type.
fn chosen(conditions: Vec<Typed>, values: Vec<Typed>) -> Typed {
    let (count, ty) = (conditions.len(), values[0].ty().clone());
    Typed::call(conditions.into_iter().chain(values).collect(), ty, |mut conditions| {
        let mut values = conditions.split_off(count).into_iter().map(Box::new);
        let pairs = conditions.into_iter().map(Box::new).zip(values.by_ref()).collect();
        Expr::Case(Case::new(None, pairs, values.next()))
    })
}
