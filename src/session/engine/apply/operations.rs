//! The planned tables as jobs, which are prepared just as single statements are.

use async_trait::async_trait;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::evolve::diff::diff;
use crate::evolve::model::{Definition, FORMAT_VERSION, Target};
use crate::evolve::syntax::{Change, ColumnSource, IfAbsent, IfPresent, Request};
use crate::session::engine::change::{self, Job, Mode};
use crate::session::engine::context::StatementContext;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::Table;
use crate::table::transaction::{Member, Operation, Transaction};
use crate::workflow::changeset::NetChange;

/// One table's statements. The first of them holds it to its version.
pub(super) struct TableChanges {
    pub table: ResolvedTable,
    changes: Vec<Change>,
    pub is_new: bool,
    /// It is new, and its name is another table's until that is dropped or renamed.
    pub is_late: bool,
}

impl TableChanges {
    pub fn of(cx: &StatementContext, net: &NetChange) -> Result<Vec<Self>> {
        let mut all = vec![];
        for alteration in net.alterations.iter().filter(|alteration| !alteration.statements.is_empty()) {
            let changes = alteration.statements.iter().enumerate().map(|(index, alter)| Change {
                allow: alter.allow.clone(),
                expect_version: (index == 0).then(|| alteration.before.version()),
                ..Change::new(vec![], Request::Steps(alter.steps()))
            });
            let table = cx.resolver().identified(&alteration.old_name)?;
            all.push(Self { table, changes: changes.collect(), is_new: false, is_late: false });
        }
        for (name, target) in &net.creations {
            let request = Request::Target { source: ColumnSource::ColumnList, target: target.clone() };
            let change =
                Change { if_absent: IfAbsent::Create, if_present: IfPresent::Fail, ..Change::new(vec![], request) };
            all.push(Self {
                table: cx.resolver().identified(name)?,
                changes: vec![change],
                is_new: true,
                is_late: net.frees(name),
            });
        }
        Ok(all)
    }

    pub fn jobs(&self, cx: &StatementContext) -> Vec<Job<'_>> {
        let job = |change| Job { table: self.table.clone(), change, mode: Mode::of(cx), record: None };
        self.changes.iter().map(job).collect()
    }
}

pub(super) fn member<'a>(cx: &'a StatementContext<'a>, table: &'a ResolvedTable, jobs: &'a [Job<'a>]) -> Member<'a> {
    let approved = |job: &'a Job<'a>| {
        Box::new(Approved { cx, job, change: change::operation(cx, job) }) as Box<dyn Operation + 'a>
    };
    Member::new(cx.driver(table), jobs.iter().map(approved).collect_vec())
}

struct Approved<'a> {
    cx: &'a StatementContext<'a>,
    job: &'a Job<'a>,
    change: Box<dyn Operation + 'a>,
}

#[async_trait]
impl Operation for Approved<'_> {
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Transaction>> {
        let title = &self.job.table.title;
        match (&self.job.change.request, &base) {
            // A server that ignores the request to stage a table has created it.
            (Request::Target { target, .. }, Some(found)) if is_as_stated(found, target) => Ok(None),
            (Request::Target { .. }, Some(_)) => {
                Err(Error::Conflict(format!("Another writer created {title} first. Make a new plan, and review it.")))
            }
            (Request::Target { .. }, None) => {
                // Anew, or being prepared a second time would pass for a lost race.
                self.change = change::operation(self.cx, self.job);
                self.change.plan(None).await
            }
            (Request::Steps(_), _) => {
                let base = unmoved(&self.job.table, base, self.job.change.expect_version.as_deref())?;
                self.change.plan(Some(base)).await
            }
        }
    }

    async fn committed(&mut self) {
        self.change.committed().await;
    }

    fn is_rewrite(&self) -> bool {
        self.change.is_rewrite()
    }

    fn retries_exhausted(&self) -> Error {
        let title = &self.job.table.title;
        Error::Conflict(format!(
            "Other writers kept committing first. Apply the plan again, or raise commit.retry.num-retries of {title}."
        ))
    }
}

/// The table, if it is still there and has the version that it was planned at.
pub(super) fn unmoved(table: &ResolvedTable, found: Option<Table>, version: Option<&str>) -> Result<Table> {
    let what = match found {
        Some(found) if version.is_none_or(|version| found.metadata.version() == version) => return Ok(found),
        Some(_) => "changed",
        None => "dropped or renamed",
    };
    Err(Error::Conflict(format!(
        "Another writer {what} {} since it was planned. Make a new plan, and review it.",
        table.title
    )))
}

/// Whether `table` is what creating it from `target` gives. The catalog may have added properties.
pub(super) fn is_as_stated(table: &Table, target: &Target) -> bool {
    let found = table.metadata.definition();
    let matches = |created: Definition| {
        let mut stated = Target::from(&created);
        stated.properties.retain(|key, _| key != FORMAT_VERSION || target.properties.contains_key(key));
        diff(found, &stated).is_ok_and(|steps| steps.is_empty())
    };
    Definition::create(target).is_ok_and(matches)
}
