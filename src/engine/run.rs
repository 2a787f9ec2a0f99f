//! One statement, from its text to its outcome.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::prelude::DataFrame;
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use futures::future::BoxFuture;

use super::change::{Job, Mode};
use super::permission::Write;
use super::rows::plan_rows;
use super::{Outcome, Session};
use crate::catalog::Gate;
use crate::error::Result;
use crate::io::FileAccess;
use crate::model::{Plan, Target};
use crate::syntax::{
    Change, Command, IfAbsent, IfPresent, ParseOptions, Request, Source, Statement, Subject, table_name,
};

pub(super) struct Run<'a> {
    pub session: &'a Session,
    /// The context as the statement found it.
    pub state: SessionState,
    pub gate: Arc<Gate>,
    notices: Mutex<Vec<String>>,
}

impl<'a> Run<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, state: session.context.state(), gate: Arc::default(), notices: Mutex::default() }
    }

    /// Boxed, or every crate that runs a statement would compile the whole engine again.
    pub fn statement<'b>(&'b self, statement: &'b Statement) -> BoxFuture<'b, Result<Outcome>> {
        Box::pin(async { self.command(self.parse(statement)?).await })
    }

    pub async fn command(&self, command: Command) -> Result<Outcome> {
        let frame = match command {
            Command::Change(change) => return self.show(self.commit(&change).await?, false),
            Command::Migrate(migrate) => return self.migrate(&migrate).await,
            Command::ExplainMigration { verbose, subject, into } => {
                return match (subject, into) {
                    (Subject::Change(change), None) => self.show(self.preview(&change).await?, verbose),
                    (Subject::Change(change), Some(into)) => self.write_migration(&change, &into, verbose).await,
                    (Subject::Migrate(migrate), _) => self.explain_migrate(&migrate, verbose).await,
                };
            }
            Command::ShowMigrations { folder } => self.show_migrations(&folder).await?,
            Command::Browse(statement) => self.browse(statement).await?,
            Command::DropTable { table, if_exists } => self.drop_table(&table, if_exists).await?,
            Command::CreateSchema { name, if_not_exists } => self.create_schema(&name, if_not_exists).await?,
            Command::DropSchema { name, if_exists } => self.drop_schema(&name, if_exists).await?,
            Command::CreateCatalog { name, properties, rebases } => {
                self.create_catalog(&name, properties, rebases).await?
            }
            Command::Other(statement) => self.query(*statement).await?,
        };
        Ok(self.outcome(frame, vec![]))
    }

    /// Runs a change, or in a dry run rehearses it. A skipped one has no plan.
    pub async fn commit(&self, change: &Change) -> Result<Vec<Plan>> {
        self.permit(Write::Definition)?;
        let job = Job { place: self.locate(&change.table)?, change, mode: self.mode(), record: None };
        Ok(Vec::from_iter(match &change.request {
            Request::Target { source: Source::Rows(query), .. } => self.create_with_rows(&job, query).await?,
            _ => self.change(&job).await?,
        }))
    }

    pub async fn preview(&self, change: &Change) -> Result<Vec<Plan>> {
        let job = Job { place: self.locate(&change.table)?, change, mode: Mode::Preview, record: None };
        Ok(Vec::from_iter(self.change(&job).await?))
    }

    /// `CREATE OR EVOLVE TABLE`, for a target built in code.
    pub fn change_to<'b>(&'b self, table: &'b str, target: &'b Target, mode: Mode) -> BoxFuture<'b, Result<Plan>> {
        Box::pin(async move {
            let change = Change {
                table: table_name(table)?,
                request: Request::Target { source: Source::ColumnList, target: Box::new(target.clone()) },
                if_absent: IfAbsent::Create,
                if_present: IfPresent::Change,
                allow: target.allow.clone(),
                expect_version: target.expect_version.clone(),
            };
            let job = Job { place: self.locate(&change.table)?, change: &change, mode, record: None };
            Ok(self.change(&job).await?.unwrap_or_else(|| job.place.plan(None, vec![])))
        })
    }

    pub fn is_dry(&self) -> bool {
        self.session.catalogs.is_dry
    }

    /// How this session runs a change.
    pub fn mode(&self) -> Mode {
        if self.is_dry() { Mode::Rehearse } else { Mode::Commit }
    }

    pub fn parse(&self, statement: &Statement) -> Result<Command> {
        self.with_parse_options(|options| statement.parse(options))
    }

    pub fn with_parse_options<T>(&self, parse: impl FnOnce(&ParseOptions) -> T) -> T {
        let settings = &self.state.config_options().sql_parser;
        let dialect = dialect_from_str(settings.dialect).unwrap_or_else(|| Box::new(GenericDialect));
        parse(&ParseOptions {
            normalize: settings.enable_ident_normalization,
            dialect: &*dialect,
            recursion_limit: settings.recursion_limit,
            is_iceberg: &|name| self.find(name).is_some(),
        })
    }

    /// Reaches the files that statements name, with the storage properties of the session's own catalog.
    pub fn files(&self) -> FileAccess {
        self.session.catalogs.files(self.state.config_options())
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(text.into());
    }

    pub fn frame(&self, rows: RecordBatch) -> Result<DataFrame> {
        let table = Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?);
        let plan = LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(table), None)?.build()?;
        Ok(DataFrame::new(self.state.clone(), plan))
    }

    pub fn no_rows(&self) -> Result<DataFrame> {
        Ok(DataFrame::new(self.state.clone(), LogicalPlanBuilder::empty(false).build()?))
    }

    pub fn outcome(&self, frame: DataFrame, plans: Vec<Plan>) -> Outcome {
        let notices = std::mem::take(&mut *self.notices.lock().unwrap_or_else(PoisonError::into_inner));
        Outcome { frame, plans, notices }
    }

    pub fn show(&self, plans: Vec<Plan>, verbose: bool) -> Result<Outcome> {
        Ok(self.outcome(self.frame(plan_rows(&plans, verbose))?, plans))
    }
}
