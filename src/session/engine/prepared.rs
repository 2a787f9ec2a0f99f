//! Prepared statements. DataFusion keeps a plan, which goes stale when a table evolves, so each `EXECUTE` plans anew.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result as DataFusionResult, exec_err, plan_err};
use datafusion::config::CatalogOptions;
use datafusion::logical_expr::expr_rewriter::{NamePreserver, SavedName};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Prepare, cast};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Statement as SqlStatement;

#[derive(Clone, Default)]
pub(super) struct PreparedStatements(Arc<Mutex<HashMap<String, Prepared>>>);

#[derive(Clone)]
pub(super) struct Prepared {
    /// The whole `PREPARE` statement.
    pub statement: Statement,
    /// Where its bare names resolve, whatever `USE` has said since.
    pub defaults: CatalogOptions,
}

impl Prepared {
    /// Whether it lists the types of its parameters.
    pub fn has_types(&self) -> bool {
        let Statement::Statement(statement) = &self.statement else { return false };
        matches!(&**statement, SqlStatement::Prepare { data_types, .. } if !data_types.is_empty())
    }
}

impl PreparedStatements {
    pub fn get(&self, name: &str) -> Option<Prepared> {
        self.by_name().get(name).cloned()
    }

    pub fn insert(&self, name: String, prepared: Prepared) {
        self.by_name().insert(name, prepared);
    }

    pub fn remove(&self, name: &str) {
        self.by_name().remove(name);
    }

    fn by_name(&self) -> MutexGuard<'_, HashMap<String, Prepared>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The plan with the arguments in it. They stay expressions, and so are cast as the same text in the statement is.
pub(super) fn bind(
    Prepare { name, fields, input }: Prepare,
    has_types: bool,
    arguments: &[Expr],
) -> DataFusionResult<LogicalPlan> {
    if !fields.is_empty() && fields.len() != arguments.len() {
        let wanted = fields.len();
        let given = arguments.len();
        return exec_err!("Prepared statement '{name}' expects {wanted} parameters, but {given} provided");
    }
    let bound = Arc::unwrap_or_clone(input).transform_up_with_subqueries(|node| {
        // The cells of `VALUES` have no names, and an alias would hide their casts from the rule for `INSERT`.
        let names = (!matches!(node, LogicalPlan::Values(_))).then(|| NamePreserver::new(&node));
        // DataFusion guesses the type of the column beside it, which would round the 1.5 of `id = $1`.
        let keeps_numbers = !has_types && names.is_some();
        let node = node.map_expressions(|expr| {
            let name = names.as_ref().map_or(SavedName::None, |names| names.save(&expr));
            let bound = expr.transform_up(|part| match &part {
                Expr::Placeholder(placeholder) => {
                    argument(&placeholder.id, arguments, &fields, keeps_numbers).map(Transformed::yes)
                }
                _ => Ok(Transformed::no(part)),
            });
            Ok(bound?.update_data(|expr| name.restore(expr)))
        })?;
        node.map_data(|node| match node {
            // A column of nothing but parameters has had no type so far.
            LogicalPlan::Values(values) if values.schema.fields().iter().any(|field| field.data_type().is_null()) => {
                LogicalPlanBuilder::values(values.values)?.build()
            }
            node => node.recompute_schema(),
        })
    })?;
    Ok(bound.data)
}

fn argument(id: &str, arguments: &[Expr], types: &[FieldRef], keeps_numbers: bool) -> DataFusionResult<Expr> {
    let at = id.get(1..).and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
    match at.and_then(|at| Some((arguments.get(at)?.clone(), types.get(at)))) {
        Some((argument, Some(field))) if !(keeps_numbers && field.data_type().is_numeric() && is_number(&argument)) => {
            Ok(cast(argument, field.data_type().clone()))
        }
        Some((argument, _)) => Ok(argument),
        None => plan_err!("No value found for placeholder with id {id}"),
    }
}

fn is_number(argument: &Expr) -> bool {
    argument.get_type(&DFSchema::empty()).is_ok_and(|ty| ty.is_numeric())
}
