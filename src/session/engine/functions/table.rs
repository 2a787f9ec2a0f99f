//! The table functions. Planning a call only parses its argument; the work is done when its rows are read.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::{SQLOptions, SessionContext};
use futures::future::{BoxFuture, Shared};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use super::history::history_rows;
use super::{residue, table_history};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::Path;
use crate::evolve::syntax::{Change, Command, Statement, Subject, TypedName, column_path, table_name};
use crate::exec::rewrite::report_schema;
use crate::session::engine::catalogs::Catalogs;
use crate::session::engine::change::report;
use crate::session::engine::context::Environment;
use crate::session::engine::dispatch::dispatch;
use crate::session::engine::permission::Write;
use crate::session::engine::policy::Policy;
use crate::session::engine::rows::plan_rows;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Function {
    ExplainMigration,
    ConversionReport,
    EvolveTable,
    SchemaHistory,
    TableHistory,
    ColumnResidue,
}

pub(super) struct TableFunction {
    kind: Function,
    catalogs: Catalogs,
    policy: Policy,
    /// The state of the context that we were registered in, which holds us and so must not be held.
    home: Box<dyn Fn() -> Option<SessionState> + Send + Sync>,
}

/// One call in one plan.
struct Call {
    catalogs: Catalogs,
    policy: Policy,
    state: SessionState,
    work: Work,
    schema: SchemaRef,
    /// The commit of `evolve_table`, which is made once however often the plan runs.
    commit: std::sync::OnceLock<Shared<BoxFuture<'static, Result<Vec<RecordBatch>>>>>,
}

#[derive(Clone)]
enum Work {
    Explain(Command),
    Evolve(Command),
    Report(Box<Change>),
    History(TypedName),
    TableHistory(TypedName),
    Residue(TypedName, Path),
}

impl Function {
    pub fn name(self) -> &'static str {
        match self {
            Self::ExplainMigration => "explain_migration",
            Self::ConversionReport => "conversion_report",
            Self::EvolveTable => "evolve_table",
            Self::SchemaHistory => "schema_history",
            Self::TableHistory => "table_history",
            Self::ColumnResidue => "column_residue",
        }
    }

    /// What it takes, and an example of that.
    fn arguments(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::ExplainMigration | Self::ConversionReport | Self::EvolveTable => {
                ("one string", &["ALTER TABLE orders .."])
            }
            Self::SchemaHistory | Self::TableHistory => ("one string", &["orders"]),
            Self::ColumnResidue => ("two strings", &["payments", "card"]),
        }
    }
}

impl TableFunction {
    pub fn new(kind: Function, context: &SessionContext, catalogs: Catalogs, policy: Policy) -> Self {
        let home = context.state_weak_ref();
        Self { kind, catalogs, policy, home: Box::new(move || Some(home.upgrade()?.read().clone())) }
    }

    fn plan(&self, args: &TableFunctionArgs) -> Result<Call> {
        let name = self.kind.name();
        let (takes, example) = self.kind.arguments();
        let texts: Option<Vec<_>> = args.exprs().iter().map(|argument| argument.as_literal()?.try_as_str()?).collect();
        let Some(texts) = texts.filter(|texts| texts.len() == example.len()) else {
            invalid!("{name} takes {takes}, as in {name}('{}').", example.join("', '"));
        };
        let text = texts[0];
        // Behind FFI, the caller's session is not a `SessionState`.
        let Some(state) = args.session().as_any().downcast_ref::<SessionState>().cloned().or_else(&self.home) else {
            invalid!("The session that {name} belongs to is closed.");
        };
        let (work, schema) = match self.kind {
            Function::SchemaHistory => (Work::History(table_name(text)?), history_rows(None)?.schema()),
            Function::TableHistory => (Work::TableHistory(table_name(text)?), table_history::rows(&[]).schema()),
            Function::ConversionReport => (self.statement(text, &state)?, report_schema()),
            Function::ColumnResidue => {
                (Work::Residue(table_name(text)?, column_path(texts[1])?), residue::rows(&[]).schema())
            }
            _ => (self.statement(text, &state)?, plan_rows(&[], true).schema()),
        };
        Ok(Call {
            catalogs: self.catalogs.clone(),
            policy: self.policy.clone(),
            state,
            work,
            schema,
            commit: Default::default(),
        })
    }

    fn statement(&self, text: &str, state: &SessionState) -> Result<Work> {
        let name = self.kind.name();
        let Ok([statement]) = <[Statement; 1]>::try_from(Statement::split(text)?) else {
            invalid!("{name} takes exactly one statement.");
        };
        let session =
            Environment::new(SessionContext::new_with_state(state.clone()), self.catalogs.clone(), self.policy.clone());
        let explain = |subject| Work::Explain(Command::ExplainMigration { verbose: true, subject, into: None });
        Ok(match (session.begin().parse(&statement)?, self.kind) {
            (command @ (Command::Change(_) | Command::Migrate(_)), Function::EvolveTable) => Work::Evolve(command),
            (Command::Change(change), Function::ConversionReport) => Work::Report(change.into()),
            (_, Function::ConversionReport) => {
                invalid!("{name} takes ALTER TABLE or CREATE OR EVOLVE TABLE on an Iceberg table.")
            }
            (Command::Change(change), _) => explain(Subject::Change(change)),
            (Command::Migrate(migrate), _) => explain(Subject::Migrate(migrate)),
            _ => invalid!(
                "{name} takes ALTER TABLE, CREATE TABLE or CREATE OR EVOLVE TABLE on an Iceberg table, or MIGRATE."
            ),
        })
    }
}

impl TableFunctionImpl for TableFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> DataFusionResult<Arc<dyn TableProvider>> {
        let call = self.plan(&args)?;
        Ok(Arc::new(StreamingTable::try_new(call.schema.clone(), vec![Arc::new(call)])?))
    }
}

impl Call {
    fn start(&self, options: SQLOptions) -> BoxFuture<'static, Result<BoxStream<'static, Result<RecordBatch>>>> {
        let context = SessionContext::new_with_state(self.state.clone());
        let session = Environment { options, ..Environment::new(context, self.catalogs.clone(), self.policy.clone()) };
        let work = self.work.clone();
        Box::pin(async move {
            let cx = session.begin();
            let rows = match work {
                Work::Report(change) => return report(&cx, &change).await,
                Work::History(table) => {
                    history_rows(Some(cx.resolver().table(&table)?.require().await?.metadata.definition()))?
                }
                Work::TableHistory(table) => {
                    let table = cx.resolver().table(&table)?.require().await?;
                    table_history::rows(&table_history::changes(&table).await?)
                }
                Work::Residue(table, column) => {
                    residue::find(&cx.resolver().table(&table)?.require().await?, &column, &session.progress).await?
                }
                Work::Explain(command) | Work::Evolve(command) => plan_rows(&dispatch(&cx, command).await?.plans, true),
            };
            Ok(stream::iter([Ok(rows)]).boxed())
        })
    }
}

impl PartitionStream for Call {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let options = *context.session_config().get_extension::<SQLOptions>().unwrap_or_default();
        let start = || self.start(options).try_flatten_stream();
        let may_commit = Write::Definition.is_allowed(&options);
        let rows = match self.work {
            Work::Evolve(_) if may_commit => {
                let commit = self.commit.get_or_init(|| start().try_collect().boxed().shared()).clone();
                commit.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten_stream().boxed()
            }
            _ => start().boxed(),
        };
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows.map_err(Error::into)))
    }
}

impl fmt::Debug for TableFunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.kind.name())
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
