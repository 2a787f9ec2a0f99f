//! Parts of an expression that our own evaluator runs, inside one call. DataFusion has no way to name a value, evaluates
//! both sides of an `AND`, and plans nested calls in cubic time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ident};

use super::Rules;
use crate::exec::values::evaluator::{Evaluator, batch, numbered};
use crate::exec::values::kernel::Kernel;
use crate::exec::values::typed::Typed;

/// The most calls that DataFusion gets to see, one inside another.
const MOST_DEPTH: usize = 24;
/// The most in a value that a filter may evaluate twice, so that it stays in a form that prunes.
const MOST_REPEATED_DEPTH: usize = 2;

impl Rules<'_> {
    /// What `body` makes of a value that it may use many times. The value is evaluated once.
    pub(in crate::exec::values) fn sharing(
        &self,
        value: Typed,
        body: impl FnOnce(Typed) -> Result<Typed>,
    ) -> Result<Typed> {
        static VARIABLES: AtomicU64 = AtomicU64::new(0);
        let is_quotient = value.is_pending() && value.is_quotient();
        let value = if is_quotient { value.into_fraction() } else { value.finished() };
        let as_given = |value: Typed| if is_quotient { value.into_quotient() } else { value };
        let is_short = self.is_condition && value.depth() <= MOST_REPEATED_DEPTH;
        if value.expr().is_some_and(|expr| is_plain(expr) || (is_short && !expr.is_volatile())) {
            let result = body(as_given(value.clone()))?;
            return Ok(if value.expr().is_some_and(is_plain) { result } else { result.deeper() });
        }
        let variable = Typed::variable(format!("#{}", VARIABLES.fetch_add(1, Ordering::Relaxed)), value.ty().clone());
        let result = body(as_given(variable.clone()))?;
        let binding = Some((variable.into_expr(), value));
        match result.is_pending() && result.is_quotient() {
            true => Ok(self.enclosed(result.into_fraction(), binding)?.into_quotient()),
            false => self.enclosed(result, binding),
        }
    }

    pub(super) fn within_depth(&self, value: Typed) -> Result<Typed> {
        if value.depth() > MOST_DEPTH && !value.is_pending() { self.enclosed(value, None) } else { Ok(value) }
    }

    /// `body` as one call, whose arguments are the columns that it reads, and the value of a variable in it.
    pub(super) fn enclosed(&self, body: Typed, binding: Option<(Expr, Typed)>) -> Result<Typed> {
        let ty = body.ty().clone();
        // A kernel needs an argument, to know the number of rows.
        let (variable, first) = binding.unwrap_or_else(|| (Expr::default(), Typed::constant(true)));
        let mut inputs = vec![variable];
        let mut arguments = vec![first];
        let body = body.into_expr().transform_down(|part| {
            if !is_input(&part) {
                return Ok(Transformed::no(part));
            }
            let known = inputs.iter().position(|input| *input == part && !part.is_volatile());
            if known.is_none() {
                arguments.push(self.keep(part.clone())?);
                inputs.push(part);
            }
            let column = ident(known.unwrap_or(inputs.len() - 1).to_string());
            Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
        })?;
        let mut hasher = DefaultHasher::new();
        body.data.hash(&mut hasher);
        let is_volatile = body.data.is_volatile();
        let schema = numbered(arguments.iter().map(Typed::ty));
        let evaluator = Evaluator::new(body.data, &schema, self.properties)?;
        let kernel = Kernel::new(format!("scope[{:016x}]", hasher.finish()), ty, move |arguments, outcomes| {
            evaluator.values(&batch(&schema, arguments.to_vec(), arguments[0].len())?, outcomes)
        });
        let kernel = if is_volatile { kernel.volatile() } else { kernel };
        Ok(kernel.may_give_null(true).call(arguments))
    }
}

/// Whether it costs nothing to evaluate.
fn is_plain(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) => call.name() == "get_field" && is_plain(&call.args[0]),
        Expr::Cast(cast) => is_plain(&cast.expr),
        _ => matches!(expr, Expr::Column(_) | Expr::Literal(..) | Expr::Placeholder(_) | Expr::LambdaVariable(_)),
    }
}

/// Whether only DataFusion can supply it.
fn is_input(expr: &Expr) -> bool {
    match expr {
        // The scan reads only those fields of a struct that it sees in use.
        Expr::ScalarFunction(call) => {
            call.args.is_empty() || (call.name() == "get_field" && matches!(call.args[0], Expr::Column(_)))
        }
        _ => matches!(
            expr,
            Expr::Column(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
                | Expr::ScalarVariable(..)
                | Expr::LambdaVariable(_)
                | Expr::HigherOrderFunction(_)
                | Expr::AggregateFunction(_)
                | Expr::WindowFunction(_)
                | Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::Exists(_)
        ),
    }
}
