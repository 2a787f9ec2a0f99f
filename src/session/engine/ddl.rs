//! Statements on whole tables, schemas and catalogs.

use std::collections::BTreeMap;

use super::context::StatementContext;
use super::outcome::Outcome;
use super::permission::Write;
use super::policy;
use super::resolved::ResolvedTable;
use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Name, Status};
use crate::evolve::plan::{Consent, plan_removal};
use crate::evolve::syntax::Expected;
use crate::table::catalog::Catalog;
use crate::workflow::changeset::Effect;

pub(super) async fn drop_table(
    cx: &StatementContext<'_>,
    name: &[Name],
    if_exists: bool,
    expected: Expected,
    purge: bool,
) -> Result<Outcome> {
    cx.permit(Write::Definition)?;
    let resolved = cx.resolver().table(name)?;
    let ResolvedTable { ops, name, title, .. } = &resolved;
    if purge {
        cx.permit(Write::File)?;
        if !ops.can_purge() {
            return Err(Error::Unsupported(format!(
                "Cannot purge {title}: only a REST catalog deletes a table's files. Leave PURGE out, and the files stay."
            )));
        }
    }
    cx.record(Effect::Stated(resolved.identifier()));
    // Only if it matters, since a damaged table must be droppable too.
    let is_examined = cx.is_dry() || expected != Expected::default() || !cx.session.catalogs.policy.denied().is_empty();
    let mut plan = resolved.plan(None, plan_removal(&Definition::blank(2), &Consent::to_everything()).steps);
    if is_examined && let Some(table) = resolved.load().await? {
        resolved.check_version(Some(&table), expected.version.as_deref())?;
        resolved.check_emptiness(&table, &expected)?;
        let definition = table.metadata.definition();
        plan = resolved.plan(Some(table.metadata.version()), plan_removal(definition, &Consent::to_everything()).steps);
        policy::examine(cx, &resolved, definition, &mut plan, cx.is_dry()).await;
    }
    match (plan.can_run(), cx.is_dry()) {
        (false, true) => return cx.show_plans(vec![plan], false),
        (false, false) => return Err(Error::Blocked(Box::new(plan))),
        (true, true) => {}
        (true, false) => plan.steps.iter_mut().for_each(|row| row.status = Status::Applied),
    }
    cx.cancellation.defer()?;
    let (dropped, verb) =
        if purge { (ops.purge_table(name).await, "purged") } else { (ops.drop_table(name).await, "dropped") };
    match dropped {
        Err(Error::NotFound(_)) if if_exists => return cx.done(),
        Err(Error::NotFound(_)) => return Err(resolved.absence().await),
        Err(error) => return Err(error),
        Ok(()) if cx.is_dry() => cx.notice(format!("Dry run: {title} would be {verb}.")),
        Ok(()) => {}
    }
    cx.record(Effect::Drop { table: resolved.identifier(), plan, is_empty: expected.is_empty });
    if purge {
        cx.record(Effect::Unsavable(
            "A saved plan changes only definitions, and DROP TABLE .. PURGE deletes data. Run it by itself.",
        ));
    }
    cx.done()
}

pub(super) async fn create_schema(cx: &StatementContext<'_>, name: &[Name], if_not_exists: bool) -> Result<Outcome> {
    let resolved = schema_to_write(cx, name)?;
    cx.record(Effect::Stated(resolved.identifier()));
    let created = resolved.ops.create_namespace(&resolved.name.namespace).await;
    match created.inspect(|()| cx.record(Effect::CreateSchema(resolved.identifier()))) {
        Err(Error::AlreadyExists(_)) if if_not_exists => cx.done(),
        outcome => outcome.and_then(|()| cx.done()),
    }
}

pub(super) async fn drop_schema(cx: &StatementContext<'_>, name: &[Name], if_exists: bool) -> Result<Outcome> {
    let resolved = schema_to_write(cx, name)?;
    let dropped = resolved.ops.drop_namespace(&resolved.name.namespace).await;
    match dropped.inspect(|()| cx.record(Effect::DropSchema(resolved.identifier()))) {
        Err(Error::NotFound(_)) if if_exists => cx.done(),
        outcome => outcome.and_then(|()| cx.done()),
    }
}

fn schema_to_write(cx: &StatementContext<'_>, name: &[Name]) -> Result<ResolvedTable> {
    cx.permit(Write::Definition)?;
    cx.cancellation.defer()?;
    cx.resolver().schema(name)
}

pub(super) async fn create_catalog(
    cx: &StatementContext<'_>,
    name: &Name,
    properties: BTreeMap<String, String>,
    rebases: Vec<(String, String)>,
) -> Result<Outcome> {
    cx.permit(Write::Definition)?;
    if cx.session.context.catalog_names().iter().any(|known| known == name.as_str()) {
        return Err(Error::AlreadyExists(format!("Catalog {name} exists already. Choose another name.")));
    }
    let builder = Catalog::builder(name.as_str());
    // Never both, or a stored token would go to whatever address the statement gives.
    let builder = if properties.is_empty() { builder.user_config() } else { builder.properties(properties) };
    let builder = rebases.into_iter().fold(builder, |builder, (old, new)| builder.rebase(old, new));
    cx.session.register_catalog(builder.open().await?);
    cx.done()
}
