//! The expressions of our steps, bound to a table's columns.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result as DataFusionResult};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{self, AccessExpr, ExprWithAlias, Ident, visit_expressions_mut};

use crate::error::{Error, Result};
use crate::evolve::model::{Column, Expression, Name};
use crate::table::format::{cause, nullable_schema};

/// An expression that stores no value, with its constants worked out, and its type. `role` names it in an error.
pub(super) fn bind(
    expression: &Expression,
    columns: &[Column],
    state: &SessionState,
    role: &str,
) -> Result<(Expr, DataType)> {
    let expr = spelled_as_stored(expression, columns)?;
    let bind = || -> DataFusionResult<_> {
        let schema = Arc::new(DFSchema::try_from(nullable_schema(columns))?);
        let expr = state.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &schema)?;
        let now = state.execution_props().query_execution_start_time;
        let context = SimplifyContext::builder().with_schema(schema.clone()).with_query_execution_start_time(now);
        let simplifier = ExprSimplifier::new(context.with_config_options(state.config_options().clone()).build());
        let expr = simplifier.simplify(simplifier.coerce(expr, &schema)?)?;
        let ty = expr.get_type(&schema)?;
        Ok((expr, ty))
    };
    bind().map_err(|error| Error::Invalid(format!("Cannot use {expression} as {role}: {}", cause(&error))))
}

pub(super) fn spelled_as_stored(expression: &Expression, columns: &[Column]) -> Result<ast::Expr> {
    let mut ast = expression.to_ast()?;
    let _ = visit_expressions_mut(&mut ast, |expr| {
        spell_as_stored(expr, columns);
        ControlFlow::<()>::Continue(())
    });
    Ok(ast)
}

/// Gives the column names in `expr` their stored spelling. As everywhere in our statements, a name without quotes
/// matches in any letter case.
fn spell_as_stored(expr: &mut ast::Expr, mut siblings: &[Column]) {
    let names: Vec<&mut Ident> = match expr {
        ast::Expr::Identifier(name) => vec![name],
        ast::Expr::CompoundIdentifier(names) => names.iter_mut().collect(),
        ast::Expr::CompoundFieldAccess { root, access_chain } => {
            let fields = access_chain.iter_mut().map_while(|access| match access {
                AccessExpr::Dot(field) => Some(field),
                AccessExpr::Subscript(_) => None,
            });
            let names = [&mut **root].into_iter().chain(fields).map_while(|part| match part {
                ast::Expr::Identifier(name) => Some(name),
                _ => None,
            });
            names.collect()
        }
        _ => vec![],
    };
    for ident in names {
        let name = Name { text: ident.value.clone(), any_case: ident.quote_style.is_none() };
        let Some(column) = name.pick(siblings, |column| &column.name) else { return };
        *ident = Ident::with_quote('"', &column.name);
        siblings = column.ty.children();
    }
}
