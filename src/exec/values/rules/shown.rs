//! The types of a query's columns. They are DataFusion's, unless those would not hold the right value.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use itertools::Itertools;

use super::plans::{Goal, columns_of, project};
use super::{Purpose, Rules};
use crate::exec::values::cast::{CastKind, DOUBLE_DIGITS};
use crate::exec::values::clock::is_in_utc;
use crate::exec::values::exact::QUOTIENT;
use crate::exec::values::family::{Family, digits};
use crate::exec::values::typed::Typed;

impl Rules<'_> {
    pub(super) fn query(&self, query: LogicalPlan, purpose: Purpose) -> Result<LogicalPlan> {
        let coerced = TypeCoercion::new().analyze(query.clone(), &Default::default());
        let theirs = coerced.as_ref().unwrap_or(&query).schema().clone();
        let theirs = theirs.fields().iter().map(|field| field.data_type()).collect_vec();
        let resolved = self.plan(query, &theirs.iter().map(|ty| Goal::Shown(ty)).collect_vec())?;
        let values = columns_of(&resolved).into_iter().zip(theirs).map(|(value, theirs)| {
            let ty = shown(value.ty(), theirs, purpose);
            let kind = kind_for(&value, &ty, CastKind::Implicit);
            self.cast(value, &ty, kind)
        });
        project(resolved, values.try_collect()?)
    }
}

/// An integer may be shown as a double, as `round` gives it in DataFusion, but not as another number.
pub(super) fn kind_for(value: &Typed, ty: &DataType, usual: CastKind) -> CastKind {
    if value.family() == Family::Integer && ty.is_floating() { CastKind::Lossless } else { usual }
}

#[recursive::recursive]
fn shown(ours: &DataType, theirs: &DataType, purpose: Purpose) -> DataType {
    use Family::*;
    let field = |ours: &FieldRef, theirs: &FieldRef| -> Field {
        ours.as_ref().clone().with_data_type(shown(ours.data_type(), theirs.data_type(), purpose))
    };
    let is_short = || digits(ours).is_some_and(|(whole, scale)| whole + scale <= DOUBLE_DIGITS as i64);
    match ((Family::of(ours), Family::of(theirs)), ours, theirs) {
        _ if ours == theirs => ours.clone(),
        ((Integer, Integer) | (Integer | Decimal, Decimal) | (Float, Float) | (Text, Text) | (Time, Time), ..) => {
            theirs.clone()
        }
        ((Integer, Float), _, DataType::Float64) => theirs.clone(),
        ((Decimal, Float), _, DataType::Float64) if is_short() => theirs.clone(),
        _ if *ours == QUOTIENT => DataType::Float64,
        (_, DataType::Timestamp(unit, own), DataType::Timestamp(their_unit, zone)) => {
            // Nanoseconds would not hold the year 9999, but a new table has the columns that it always had.
            let unit = if purpose == Purpose::Schema { *their_unit.max(unit) } else { *unit };
            let has_same_instant = (own.is_some() && zone.is_some()) || (is_in_utc(ours) && is_in_utc(theirs));
            DataType::Timestamp(unit, if has_same_instant { zone.clone() } else { own.clone() })
        }
        (_, DataType::List(ours), DataType::List(theirs)) => DataType::List(field(ours, theirs).into()),
        (_, DataType::Map(ours, is_sorted), DataType::Map(theirs, _)) => {
            DataType::Map(field(ours, theirs).into(), *is_sorted)
        }
        (_, DataType::Struct(ours), DataType::Struct(theirs)) if ours.len() == theirs.len() => {
            DataType::Struct(ours.iter().zip(theirs).map(|(ours, theirs)| field(ours, theirs)).collect())
        }
        _ => ours.clone(),
    }
}
