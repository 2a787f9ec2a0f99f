//! Expressions that give the right value, where DataFusion's own would store or find a wrong one.

pub(crate) mod casts;
mod comparisons;
pub(crate) mod decimals;
pub(crate) mod expressions;
pub(crate) mod fitting;
mod in_lists;
pub(crate) mod long_numbers;
mod overflow;
mod stored;
mod stored_casts;
mod stored_times;
mod timestamps;

use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;

pub(crate) use self::decimals::{DOUBLE_DIGITS, significant_digits};
pub(crate) use self::stored::{checked_expr, checked_plan};

pub(crate) fn mended(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    casts::exact(expr, schema).or_else(|| comparisons::exact(expr, schema)).or_else(|| in_lists::kept_apart(expr))
}
