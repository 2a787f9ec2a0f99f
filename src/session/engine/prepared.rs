//! Prepared statements. DataFusion keeps a plan, which goes stale when a table evolves, so each `EXECUTE` plans anew.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result as DataFusionResult, exec_err, plan_err};
use datafusion::config::CatalogOptions;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::expr_rewriter::{NamePreserver, SavedName};
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, Prepare};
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

    pub fn insert(&self, name: &str, prepared: Prepared) -> DataFusionResult<()> {
        let mut all = self.by_name();
        if all.contains_key(name) {
            return exec_err!("Prepared statement '{name}' already exists");
        }
        all.insert(name.into(), prepared);
        Ok(())
    }

    /// Gives whether there was one.
    pub fn remove(&self, name: &str) -> bool {
        self.by_name().remove(name).is_some()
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
    let last = input.get_parameter_names()?.iter().filter_map(|id| position(id)).max();
    let wanted = if has_types { fields.len() } else { last.map_or(0, |last| last + 1) };
    if wanted != arguments.len() {
        let given = arguments.len();
        return exec_err!("Prepared statement '{name}' expects {wanted} parameters, but {given} provided");
    }
    let argument = |placeholder: &Placeholder| {
        let Some(at) = position(&placeholder.id).filter(|at| *at < arguments.len()) else {
            return plan_err!("No value found for placeholder with id {}", placeholder.id);
        };
        let argument = arguments[at].clone();
        // DataFusion guesses the type of the column beside it, which would round the 1.5 of `id = $1`.
        let is_text = argument.as_literal().is_some_and(|value| value.data_type().is_string());
        let is_number = |field: &&FieldRef| field.data_type().is_integer() || field.data_type().is_floating();
        let guessed = placeholder.field.as_ref().filter(|field| is_text && is_number(field));
        Ok(match if has_types { fields.get(at) } else { guessed } {
            Some(field) => Expr::Cast(Cast::new_from_field(argument.into(), field.clone())),
            None => argument,
        })
    };
    let bound = Arc::unwrap_or_clone(input).transform_up_with_subqueries(|node| {
        // The cells of `VALUES` have no names.
        let names = (!matches!(node, LogicalPlan::Values(_))).then(|| NamePreserver::new(&node));
        let node = node.map_expressions(|expr| {
            let name = names.as_ref().map_or(SavedName::None, |names| names.save(&expr));
            let bound = expr.transform_up(|part| match &part {
                Expr::Placeholder(placeholder) => argument(placeholder).map(Transformed::yes),
                _ => Ok(Transformed::no(part)),
            });
            Ok(bound?.update_data(|expr| name.restore(expr)))
        })?;
        node.map_data(LogicalPlan::recompute_schema)
    })?;
    Ok(bound.data)
}

/// That of `$1` is 0.
fn position(id: &str) -> Option<usize> {
    id.get(1..)?.parse::<usize>().ok()?.checked_sub(1)
}
