//! The planned tables as jobs, which are prepared just as single statements are.

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::evolve::diff::diff;
use crate::evolve::model::{CREATION, Definition, FORMAT_VERSION, Target};
use crate::evolve::syntax::{Change, ColumnSource, IfAbsent, IfPresent, Request};
use crate::session::engine::change::ending::Ending;
use crate::session::engine::change::{ChangePlanner, Job};
use crate::session::engine::context::StatementContext;
use crate::session::engine::guards::changes_since;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::Table;
use crate::table::transaction::{Operation, Transaction};
use crate::workflow::changeset::{NetChange, Spelling, noting};

/// One table's statements. The first of them holds it to its version.
pub(super) struct TableChanges {
    pub table: ResolvedTable,
    changes: Vec<Change>,
    pub is_new: bool,
    /// Whether it is new, and its name is another table's until that is dropped or renamed.
    pub is_late: bool,
}

impl TableChanges {
    pub fn of(cx: &StatementContext, net: &NetChange, names: &Spelling) -> Result<Vec<Self>> {
        let mut all = vec![];
        for alteration in net.alterations.iter().filter(|alteration| !alteration.statements.is_empty()) {
            let changes = alteration.statements.iter().enumerate().map(|(index, alter)| Change {
                allow: alter.allow.clone(),
                expect_version: (index == 0).then(|| alteration.before.version()),
                ..Change::new(vec![], Request::Steps(alter.steps()))
            });
            let note = noting(&alteration.claims, &alteration.after);
            let changes = changes.chain(note.map(|step| Change::new(vec![], Request::Steps(vec![step]))));
            let table = cx.resolver().identified(&alteration.old_name)?;
            all.push(Self { table, changes: changes.collect(), is_new: false, is_late: false });
        }
        for (name, target) in &net.creations {
            let marked = Target::clone(target).property(CREATION, names.creation(name, target));
            let request = Request::Target { source: ColumnSource::ColumnList, target: marked.into() };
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
        let job = |change| Job { table: self.table.clone(), change, mode: cx.mode(), record: None };
        self.changes.iter().map(job).collect()
    }
}

/// A statement that has been reviewed, and so runs only on the table that the reviewer saw.
pub(super) struct Approved<'a> {
    cx: &'a StatementContext<'a>,
    job: &'a Job<'a>,
    change: Ending<'a, ChangePlanner<'a>>,
}

impl<'a> Approved<'a> {
    pub fn new(cx: &'a StatementContext<'a>, job: &'a Job<'a>) -> Self {
        Self { cx, job, change: Ending::new(cx, &job.table, job.mode, ChangePlanner::new(cx, job)) }
    }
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
                *self = Self::new(self.cx, self.job);
                self.change.plan(None).await
            }
            (Request::Steps(_), _) => {
                let base = unmoved(&self.job.table, base, self.job.change.expect_version.as_deref()).await?;
                self.change.plan(Some(base)).await
            }
        }
    }

    async fn committed(&mut self, now: Option<&Table>) -> Result<()> {
        self.change.committed(now).await
    }

    fn retries_exhausted(&self) -> Error {
        let title = &self.job.table.title;
        Error::Conflict(format!(
            "Other writers kept committing first. Apply the plan again, or raise commit.retry.num-retries of {title}."
        ))
    }
}

/// The table, if it is still there and has the version that it was planned at.
pub(super) async fn unmoved(table: &ResolvedTable, found: Option<Table>, version: Option<&str>) -> Result<Table> {
    let (what, changes) = match (found, version) {
        (Some(found), Some(version)) if found.metadata.version() != version => {
            ("changed", changes_since(&found, version).await)
        }
        (Some(found), _) => return Ok(found),
        (None, _) => ("dropped or renamed", String::new()),
    };
    Err(Error::Conflict(format!(
        "Another writer {what} {} since it was planned. Make a new plan, and review it.{changes}",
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
