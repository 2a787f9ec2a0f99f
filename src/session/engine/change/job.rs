//! One change to one table, and whether it is still to be made.

use super::{ChangePlanner, Mode, catalog_limits, ending};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::Plan;
use crate::evolve::syntax::{Change, IfAbsent, IfPresent};
use crate::session::engine::context::StatementContext;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::Table;
use crate::workflow::migration::Record;

pub(in crate::session::engine) struct Job<'a> {
    pub table: ResolvedTable,
    pub change: &'a Change,
    pub mode: Mode,
    /// The migration that this is, whose record is written in the same commit.
    pub record: Option<Record<'a>>,
}

impl<'a> Job<'a> {
    pub fn new(cx: &StatementContext, change: &'a Change, mode: Mode) -> Result<Self> {
        Ok(Self { table: cx.resolver().table(&change.table)?, change, mode, record: None })
    }

    /// Plans the change, and ends it as the mode says. `None` if it was skipped.
    pub async fn run(&self, cx: &StatementContext<'_>) -> Result<Option<Plan>> {
        let mut plan = ending::run(cx, &self.table, self.mode, ChangePlanner::new(cx, self)).await?;
        if let (Mode::Commit, Some(plan)) = (self.mode, &mut plan) {
            catalog_limits::report_format(cx, &self.table, plan).await;
        }
        Ok(plan)
    }

    /// Whether the change is to be made, and not skipped by `IF EXISTS`, `IF NOT EXISTS` or its record.
    pub(super) async fn is_due(&self, cx: &StatementContext<'_>, base: Option<&Table>) -> Result<bool> {
        let Self { table, change, record, .. } = self;
        let metadata = base.map(|base| &*base.metadata);
        if change.renamed_from.is_some() {
            invalid!("A migration file cannot rename a table. Leave out RENAMED FROM, and run RENAME TO by itself.");
        }
        if let Some(record) = record
            && !record.is_due(metadata.map(|metadata| metadata.definition()))?
        {
            return Ok(false);
        }
        let title = &table.title;
        let skipped_because = match (metadata, change.if_absent, change.if_present) {
            (None, IfAbsent::Fail, _) => return Err(table.absence().await),
            (Some(_), _, IfPresent::Fail) => {
                let advice = "CREATE OR EVOLVE TABLE would change it to match.";
                return Err(Error::AlreadyExists(format!("Table {title} exists already. {advice}")));
            }
            (None, IfAbsent::Skip, _) => Some("does not exist"),
            (Some(_), _, IfPresent::Skip) if record.is_none() => Some("exists already"),
            _ => None,
        };
        if let Some(reason) = skipped_because {
            cx.notice(format!("Table {title} {reason}, so nothing was done."));
            return Ok(false);
        }
        table.check_version(base, change.expect_version.as_deref()).await?;
        Ok(true)
    }
}
