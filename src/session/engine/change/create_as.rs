//! `CREATE TABLE .. AS query`: one commit if the catalog can stage a table, else a creation and an append.

use async_trait::async_trait;
use datafusion::physical_plan::execute_stream;
use datafusion::sql::sqlparser::ast::Query;

use super::ending::Ending;
use super::{ChangePlanner, Job, Mode};
use crate::error::{Error, Result};
use crate::evolve::model::Plan;
use crate::exec::write::{Append, WritePlan};
use crate::session::engine::context::StatementContext;
use crate::session::engine::permission::Write;
use crate::session::engine::query::created_rows;
use crate::table::catalog::Table;
use crate::table::transaction::{Operation, Transaction, UncommittedFiles};

pub(super) async fn run(cx: &StatementContext<'_>, job: &Job<'_>, query: &Query) -> Result<Option<Plan>> {
    cx.permit(Write::File)?;
    let committer = cx.committer(&job.table);
    let change = Ending::new(cx, &job.table, job.mode, ChangePlanner::new(cx, job));
    let uncommitted = committer.uncommitted.clone();
    let mut create = CreateAs { cx, job, query, change, uncommitted, is_new: false, staged: None, rows: None };
    let outcome = match committer.commit(&mut create).await {
        Ok(true) if create.is_new && job.mode != Mode::Commit => {
            cx.notice("Dry run: the query's rows were not written.");
            Ok(true)
        }
        Ok(true) if create.is_new && create.staged.is_none() => {
            let created = job.table.require().await.map_err(|error| left_empty(job, &error))?;
            let created = create.staged.insert(created).clone();
            async {
                create.rows = Some(create.write(&created).await?);
                committer.commit(&mut create).await
            }
            .await
        }
        outcome => outcome,
    };
    if let (Err(error), Some(created)) = (&outcome, &create.staged)
        && !matches!(error, Error::UnknownOutcome(_))
    {
        take_back(job, created).await.map_err(|_| left_empty(job, error))?;
    }
    outcome.map(|_| create.change.plan)
}

/// Drops the table if it was created without its rows, and nobody has used it since.
async fn take_back(job: &Job<'_>, created: &Table) -> Result<()> {
    let is_untouched = |now: Table| created.is_same_version(&now) && is_empty(&now);
    if !created.metadata_location.is_empty() && job.table.load().await?.is_some_and(is_untouched) {
        job.table.ops.drop_table(&job.table.name, false).await?;
    }
    Ok(())
}

fn is_empty(table: &Table) -> bool {
    table.metadata.current_snapshot_id().is_ok_and(|head| head.is_none())
}

fn left_empty(job: &Job<'_>, cause: &Error) -> Error {
    Error::UnknownOutcome(format!(
        "{} was created without its rows, and may still be there. Drop it before you run the statement again. {cause}",
        job.table.title
    ))
}

struct CreateAs<'a> {
    cx: &'a StatementContext<'a>,
    job: &'a Job<'a>,
    query: &'a Query,
    change: Ending<'a, ChangePlanner<'a>>,
    uncommitted: UncommittedFiles,
    /// Whether the last attempt creates the table.
    is_new: bool,
    /// The table that the rows are for.
    staged: Option<Table>,
    rows: Option<Append>,
}

impl CreateAs<'_> {
    async fn write(&self, table: &Table) -> Result<Append> {
        let state = &self.cx.state;
        let cancellation = &self.cx.cancellation;
        let columns = &table.metadata.definition().schema.columns;
        let rows = async { Ok(created_rows(self.cx, self.query, columns).await?.create_physical_plan().await?) };
        let rows = cancellation.unless_requested(rows).await?;
        let write = WritePlan::new(table, self.uncommitted.clone())?;
        let files = execute_stream(write.over(rows, state.config().target_partitions()), state.task_ctx())?;
        write.collect(files, cancellation).await
    }
}

#[async_trait]
impl Operation for CreateAs<'_> {
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Transaction>> {
        // The catalog could not stage the table, or ignored the request to, and it now lacks only its rows.
        if let Some(rows) = &mut self.rows
            && (!rows.written_for.is_staged || base.as_ref().is_some_and(|base| rows.written_for.is_same_table(base)))
        {
            // Two runs of one statement may both take the table for their own. Only one of them may fill it.
            if base.as_ref().is_some_and(|base| !is_empty(base)) {
                let title = &self.job.table.title;
                return Err(Error::Conflict(format!("Another writer filled {title} first. No row was added.")));
            }
            return rows.plan(base).await;
        }
        let transaction = self.change.plan(base).await?;
        self.is_new = matches!(transaction, Some(Transaction::Create { .. }));
        let Some(Transaction::Create { definition, location }) = &transaction else { return Ok(transaction) };
        let table = &self.job.table;
        self.staged = table.ops.stage(&table.name, definition, location.as_deref()).await?;
        let Some(staged) = self.staged.clone() else { return Ok(transaction) };
        let rows = self.write(&staged).await?;
        Ok(Some(self.rows.insert(rows).onto(staged)))
    }

    async fn committed(&mut self, now: Option<&Table>) -> Result<()> {
        self.change.committed(now).await
    }

    fn retries_exhausted(&self) -> Error {
        self.change.retries_exhausted()
    }
}
