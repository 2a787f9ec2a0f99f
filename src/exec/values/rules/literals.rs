//! Numbers with a point. A stored expression is planned with decimals. A query is planned with doubles, which are
//! decimals only where they meet one.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::Rules;
use crate::evolve::model::Numeral;
use crate::exec::values::cast::shortest_digits;
use crate::exec::values::typed::Typed;

impl Rules<'_> {
    pub(super) fn literal(&self, value: ScalarValue) -> Typed {
        let literal = Typed::constant(value).plain();
        let is_decimal = self.has_exact_literals && *literal.ty() == DataType::Float64;
        is_decimal.then(|| as_decimal(&literal)).flatten().unwrap_or(literal)
    }

    /// The rules for the operands of a comparison, in which `price * 1.1` is exact if `price` is a decimal.
    pub(super) fn for_comparison<'e>(self, operands: impl IntoIterator<Item = &'e Expr>) -> Self {
        let is_decimal = |part: &Expr| {
            let is_source = match part {
                Expr::ScalarFunction(call) => call.name() == "get_field",
                _ => matches!(part, Expr::Column(_) | Expr::Cast(_) | Expr::TryCast(_)),
            };
            Ok(is_source && part.get_type(self.schema).is_ok_and(|ty| ty.is_decimal()))
        };
        let has_decimal = || operands.into_iter().any(|operand| operand.exists(is_decimal).unwrap_or(false));
        Self { has_exact_literals: self.has_exact_literals || has_decimal(), ..self.for_operand() }
    }
}

/// The number that a constant double prints as, or that constant text spells, if a decimal holds it.
pub(in crate::exec::values) fn as_decimal(constant: &Typed) -> Option<Typed> {
    let mut buffer = String::new();
    let (numeral, fewest_places) = match constant.literal()? {
        ScalarValue::Float64(double) => (shortest_digits((*double)?, &mut buffer)?, 1),
        other => (Numeral::parse(other.try_as_str()??)?, 0),
    };
    let (whole, places) = numeral.size();
    let scale = i8::try_from(places.max(fewest_places)).ok()?;
    let precision = u8::try_from(whole + i64::from(scale)).ok().filter(|precision| *precision <= 38)?;
    let decimal = ScalarValue::Decimal128(Some(numeral.scaled(scale)?.0), precision.max(1), scale);
    let integer = (scale == 0).then(|| decimal.cast_to(&DataType::Int64).ok());
    Some(Typed::constant(integer.flatten().unwrap_or(decimal)))
}
