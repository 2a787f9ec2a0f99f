//! The entry point: a `SessionContext` that also takes our statements.

use std::fmt;
use std::future::pending;
use std::sync::Arc;

use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::catalogs::Catalogs;
use super::change::{self, Mode};
use super::context::Environment;
use super::dispatch::dispatch;
use super::install::install;
use super::outcome::{Outcome, OutcomeKind};
use super::permission::Write;
use super::policy::Policy;
use super::{dump, functions};
use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Plan, Target};
use crate::evolve::syntax::{Statement, table_name};
use crate::progress::{Progress, Reporter};
use crate::table::catalog::Catalog;

/// Runs any SQL on a DataFusion context: ours itself, and the rest through the context.
///
/// Clones share the context and its catalogs.
///
/// ```
/// # #[tokio::main] async fn main() -> datafusion_evolve::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let warehouse = folder.path().to_str().unwrap();
/// use datafusion::prelude::SessionContext;
/// use datafusion_evolve::{Catalog, Session};
///
/// let session = Session::new(SessionContext::new());
/// session.register_catalog(Catalog::filesystem(warehouse)?);
/// session.use_namespace("iceberg", "default");
///
/// session.sql("CREATE TABLE orders (id INT)").await?;
/// let steps = session.sql("ALTER TABLE orders EVOLVE TO (id BIGINT, note STRING)").await?;
/// assert_eq!(steps.count().await?, 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Session(pub(super) Environment);

impl Session {
    /// Adds the functions `explain_migration`, `schema_history`, `table_history` and `table_version` to `context`, and object stores
    /// for the URLs that it has none for. Like DataFusion's `enable_url_table`, it rebuilds the context's state, which
    /// forgets statements that were prepared before.
    pub fn new(context: SessionContext) -> Self {
        Self::start(context, Catalogs::new(false))
    }

    /// A session whose statements write nothing. Changes are kept in memory, where later statements see them;
    /// other writes are skipped with a notice; and a blocked plan is returned like any other.
    pub fn dry_run(context: SessionContext) -> Self {
        Self::start(context, Catalogs::new(true))
    }

    fn start(context: SessionContext, catalogs: Catalogs) -> Self {
        let policy = Policy::default();
        install(&context, &catalogs, &policy);
        Self(Environment::new(context, catalogs, policy))
    }

    /// Limits what statements may do. A commit needs DDL, and writing rows or a migration file needs DML.
    pub fn with_options(self, options: SQLOptions) -> Self {
        Self(Environment { options, ..self.0 })
    }

    /// Calls `report` as a check of a table's data goes on.
    pub fn with_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Environment { progress: Reporter(Arc::new(report)), ..self.0 })
    }

    /// Gives every plan's rows the columns of `EXPLAIN MIGRATION VERBOSE`.
    pub fn with_verbose_plans(self, verbose: bool) -> Self {
        Self(Environment { verbose, ..self.0 })
    }

    /// The context. Its own `sql()` can read and insert into our tables, and call our functions.
    pub fn context(&self) -> &SessionContext {
        &self.0.context
    }

    /// Whether the session's own catalog reaches S3 at an endpoint that it names.
    #[cfg(feature = "cli")]
    pub(crate) fn has_s3_endpoint(&self) -> bool {
        self.0.begin().files().properties("s3://").contains_key("s3.endpoint")
    }

    /// Makes the catalog's tables known under its name, in place of any other catalog of that name.
    pub fn register_catalog(&self, catalog: Catalog) {
        self.0.register_catalog(catalog);
    }

    /// Adds the function `evolve_table` to the context.
    ///
    /// It commits from within a query, where the `SQLOptions` of the context's own `sql_with_options()` cannot
    /// see it. Those of [`Session::with_options`] can.
    pub fn register_evolve_table(&self) {
        functions::register_evolve_table(&self.0.context, &self.0.catalogs, &self.0.policy);
    }

    /// Sets where bare table names resolve. A nested namespace is written with dots.
    pub fn use_namespace(&self, catalog: &str, namespace: &str) {
        self.0.use_namespace(catalog, namespace);
    }

    /// Runs the statements of `sql` in order, up to the first that fails, and returns the rows of the last.
    ///
    /// A change or an `INSERT` has taken effect when this returns. A last query runs when its rows are asked for.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        self.begin_run();
        let statements = Statement::split(sql)?;
        let Some((last, earlier)) = statements.split_last() else { return self.0.begin().no_rows() };
        for statement in earlier {
            let mut batches = self.execute(statement).await?.frame.execute_stream().await?;
            while batches.try_next().await?.is_some() {}
        }
        Ok(self.execute(last).await?.frame)
    }

    /// Runs one statement.
    pub async fn execute(&self, statement: &Statement) -> Result<Outcome> {
        self.execute_until(statement, pending()).await
    }

    /// Runs one statement, and fails with [`Interrupted`](crate::Error::Interrupted) once `stop` is ready.
    ///
    /// A commit that is already on its way is waited for, so that the result is always the truth.
    pub async fn execute_until(&self, statement: &Statement, stop: impl Future<Output = ()>) -> Result<Outcome> {
        let cx = self.0.begin();
        let outcome = cx.cancellation.run(async { dispatch(&cx, cx.parse(statement)?).await }, stop).await;
        let mut outcome = outcome.map_err(|error| statement.explain(error))?;
        if cx.cancellation.is_requested() && outcome.kind != OutcomeKind::Query && cx.mode() == Mode::Commit {
            outcome.notices.push("The interrupt came too late: the commit had been sent, and has landed.".into());
        }
        Ok(outcome)
    }

    /// Starts a run of these statements. A dry run loads their tables all at once, and so waits for no catalog later.
    pub async fn prefetch(&self, statements: &[Statement]) {
        self.begin_run();
        let cx = self.0.begin();
        if cx.mode() == Mode::Commit {
            return;
        }
        // The statement that needs a table reports what is wrong with it.
        let warm_up = |statement: &Statement| {
            cx.with_parse_options(|options| match statement.created_namespace(options) {
                Some(name) => {
                    let namespace = cx.resolver().namespace(&name).ok()?;
                    Some(async move { drop(namespace.catalog.ops.namespace_exists(&namespace.levels).await) }.boxed())
                }
                None => Some(cx.resolver().find(&statement.changed_table(options)?)?.warm_up().boxed()),
            })
        };
        let loads: Vec<_> = statements.iter().filter_map(warm_up).collect();
        stream::iter(loads).buffer_unordered(self.0.catalogs.concurrency()).count().await;
    }

    /// Lets go of the catalogs' views, which are loaded once for all the plans of a run.
    pub(crate) fn begin_run(&self) {
        self.0.policy.forget_views();
    }

    /// The table that `statement` changes, if it has failed with `error` because that cannot be read.
    #[cfg(feature = "cli")]
    pub(crate) async fn unreadable_table(
        &self,
        statement: &Statement,
        error: &Error,
    ) -> Option<crate::workflow::changeset::TableIdentifier> {
        let cx = self.0.begin();
        let name = cx.with_parse_options(|options| statement.changed_table(options));
        let table = cx.resolver().find(&name?)?;
        let is_unreadable = match error {
            Error::Syntax { .. } | Error::Interrupted => false,
            Error::Storage { .. } | Error::Damaged { .. } => true,
            _ => table.load().await.is_err(),
        };
        is_unreadable.then(|| table.identifier())
    }

    /// The definition that a table has now. `table` is a name as SQL spells it.
    pub async fn definition(&self, table: &str) -> Result<Definition> {
        let table = self.0.begin().resolver().table(&table_name(table)?)?;
        Ok(table.require().await?.metadata.definition().clone())
    }

    /// A schema file: the statements that state a table, or a namespace and all in it, as they are now.
    /// `name` is as SQL spells it; an empty one stands for the whole catalog.
    pub async fn dump(&self, name: &str) -> Result<String> {
        let (file, failures) = self.dump_with(name, false).await?;
        failures.into_iter().next().map_or(Ok(file), Err)
    }

    /// As [`Session::dump`], but a table that cannot be loaded is left out, and its error is returned beside the file.
    /// With `exact`, the statements say `DROP OTHER PROPERTIES`, so that any change by hand is a difference.
    pub async fn dump_with(&self, name: &str, exact: bool) -> Result<(String, Vec<Error>)> {
        let name = if name.is_empty() { vec![] } else { table_name(name)? };
        dump::dump(&self.0.begin(), &name, exact).await
    }

    /// The plan of [`Session::evolve`], which may hold blocked steps. Writes nothing.
    pub async fn explain(&self, table: &str, target: &Target) -> Result<Plan> {
        self.begin_run();
        change::to_target(&self.0.begin(), table, target, Mode::Preview).await
    }

    /// `CREATE OR EVOLVE TABLE`, for a target built in code. Returns the steps that were committed.
    pub async fn evolve(&self, table: &str, target: &Target) -> Result<Plan> {
        let cx = self.0.begin();
        cx.permit(Write::Definition)?;
        change::to_target(&cx, table, target, cx.mode()).await
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.0.context.session_id()).finish_non_exhaustive()
    }
}
