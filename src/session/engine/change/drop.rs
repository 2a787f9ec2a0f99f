//! `DROP TABLE`, also where it undoes a migration or is part of an applied plan.

use async_trait::async_trait;

use super::Mode;
use super::ending::{self, Planner};
use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Name, Plan};
use crate::evolve::plan::{Consent, plan_removal};
use crate::evolve::syntax::Expected;
use crate::session::engine::Outcome;
use crate::session::engine::context::StatementContext;
use crate::session::engine::permission::Write;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::Table;
use crate::table::transaction::Transaction;
use crate::workflow::changeset::Effect;
use crate::workflow::migration::Record;

pub(in crate::session::engine) struct DropPlanner<'a> {
    pub table: &'a ResolvedTable,
    pub consent: Consent,
    pub expected: Expected,
    pub purge: bool,
    /// The migration whose down this is.
    pub record: Option<Record<'a>>,
    /// Whether the plan is to be shown or saved, and so must describe the table.
    pub is_shown: bool,
}

impl<'a> DropPlanner<'a> {
    /// A drop that was typed, and so is its own consent.
    pub fn new(cx: &StatementContext, table: &'a ResolvedTable, expected: Expected) -> Self {
        let consent = Consent::to_everything_but(cx.session.policy.denied());
        Self { table, consent, expected, purge: false, record: None, is_shown: cx.mode() != Mode::Commit }
    }
}

#[async_trait]
impl Planner for DropPlanner<'_> {
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Plan>> {
        if !self.needs_table() {
            return Ok(Some(self.table.plan(None, vec![plan_removal(&Definition::blank(2), &self.consent)])));
        }
        let Some(base) = base else { return Ok(None) };
        let definition = base.metadata.definition();
        if let Some(record) = self.record
            && !record.is_due(Some(definition))?
        {
            return Ok(None);
        }
        self.table.check_droppable(&base, &self.expected).await?;
        Ok(Some(self.table.plan(Some(base.metadata.version()), vec![plan_removal(definition, &self.consent)])))
    }

    async fn transaction(&mut self) -> Result<Transaction> {
        Ok(Transaction::Drop { purge: self.purge })
    }

    /// Whether the table matters. It is not loaded otherwise, since a damaged table must be droppable too.
    fn needs_table(&self) -> bool {
        self.is_shown || self.expected != Expected::default()
    }
}

pub(in crate::session::engine) async fn run(
    cx: &StatementContext<'_>,
    name: &[Name],
    if_exists: bool,
    expected: Expected,
    purge: bool,
) -> Result<Outcome> {
    cx.permit(Write::Definition)?;
    let table = cx.resolver().table(name)?;
    let title = &table.title;
    if purge {
        cx.permit(Write::File)?;
        if !table.ops.capabilities().purge {
            return Err(Error::Unsupported(format!(
                "Cannot purge {title}: only a REST catalog deletes a table's files. Leave PURGE out, and the files stay."
            )));
        }
    }
    cx.record(Effect::Stated(table.identifier()));
    let planner = DropPlanner { purge, ..DropPlanner::new(cx, &table, expected.clone()) };
    let plan = match ending::run(cx, &table, cx.mode(), planner).await {
        Ok(None) | Err(Error::NotFound(_)) if if_exists => return cx.done(),
        Ok(None) | Err(Error::NotFound(_)) => return Err(table.absence().await),
        Ok(Some(plan)) if !plan.can_run() => return cx.show_plans(vec![plan], false),
        Ok(Some(plan)) => plan,
        Err(error) => return Err(error),
    };
    if cx.mode() == Mode::DryRun {
        cx.notice(format!("Dry run: {title} would be {}.", if purge { "purged" } else { "dropped" }));
    }
    cx.record(Effect::Drop { table: table.identifier(), plan, expected });
    if purge {
        cx.record(Effect::Unsavable(
            "A saved plan changes only definitions, and DROP TABLE .. PURGE deletes data. Run it by itself.",
        ));
    }
    cx.done()
}
