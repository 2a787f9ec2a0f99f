//! What a session holds, and what one statement has to work with.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};

use super::catalogs::Catalogs;
use super::change::Mode;
use super::outcome::{Outcome, OutcomeKind};
use super::permission::Write;
use super::policy::Policy;
use super::prepared::PreparedStatements;
use super::resolved::ResolvedTable;
use super::resolver::Resolver;
use super::rows::plan_rows;
use crate::error::Result;
use crate::evolve::model::Plan;
use crate::evolve::syntax::{Command, ParseOptions, Statement};
use crate::progress::Reporter;
use crate::table::catalog::Catalog;
use crate::table::io::FileAccess;
use crate::table::transaction::{Cancellation, Committer};
use crate::workflow::changeset::Effect;

/// What the statements of a session share.
#[derive(Clone)]
pub(super) struct Environment {
    pub context: SessionContext,
    pub catalogs: Catalogs,
    pub policy: Policy,
    pub options: SQLOptions,
    pub progress: Reporter,
    pub prepared: PreparedStatements,
    /// Whether every plan is shown with the verbose columns.
    pub verbose: bool,
}

pub(super) struct StatementContext<'a> {
    pub session: &'a Environment,
    /// DataFusion's context as the statement found it.
    pub state: SessionState,
    pub cancellation: Arc<Cancellation>,
    notices: Mutex<Vec<String>>,
    effects: Mutex<Vec<Effect>>,
}

impl Environment {
    pub fn new(context: SessionContext, catalogs: Catalogs, policy: Policy) -> Self {
        Self {
            context,
            catalogs,
            policy,
            options: SQLOptions::new(),
            progress: Reporter::default(),
            prepared: Default::default(),
            verbose: false,
        }
    }

    pub fn begin(&self) -> StatementContext<'_> {
        StatementContext {
            session: self,
            state: self.context.state(),
            cancellation: Arc::default(),
            notices: Mutex::default(),
            effects: Mutex::default(),
        }
    }

    pub fn register_catalog(&self, catalog: Catalog) {
        let name = catalog.name().to_owned();
        self.context.register_catalog(name, self.catalogs.mount(catalog));
    }

    pub fn use_namespace(&self, catalog: &str, namespace: &str) {
        let state = self.context.state_ref();
        let mut state = state.write();
        let defaults = &mut state.config_mut().options_mut().catalog;
        defaults.default_catalog = catalog.into();
        defaults.default_schema = namespace.into();
    }
}

impl StatementContext<'_> {
    pub fn resolver(&self) -> Resolver<'_> {
        Resolver { catalogs: &self.session.catalogs, state: &self.state }
    }

    pub fn committer<'a>(&'a self, table: &'a ResolvedTable) -> Committer<'a> {
        Committer {
            ops: &*table.ops,
            name: &table.name,
            cancellation: &self.cancellation,
            uncommitted: Default::default(),
        }
    }

    pub fn permit(&self, write: Write) -> Result<()> {
        write.check(&self.session.options)
    }

    /// How this session ends a plan.
    pub fn mode(&self) -> Mode {
        if self.session.catalogs.has_overlays { Mode::DryRun } else { Mode::Commit }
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
            is_iceberg: &|name| self.resolver().find(name).is_some(),
        })
    }

    /// Reaches the files that statements name, with the storage properties of the session's own catalog.
    pub fn files(&self) -> FileAccess {
        self.session.catalogs.files(self.state.config_options())
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(text.into());
    }

    pub fn record(&self, effect: Effect) {
        self.effects.lock().unwrap_or_else(PoisonError::into_inner).push(effect);
    }

    pub fn frame(&self, rows: RecordBatch) -> Result<DataFrame> {
        let table = Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?);
        let plan = LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(table), None)?.build()?;
        Ok(DataFrame::new(self.state.clone(), plan))
    }

    pub fn no_rows(&self) -> Result<DataFrame> {
        Ok(DataFrame::new(self.state.clone(), LogicalPlanBuilder::empty(false).build()?))
    }

    pub fn outcome(&self, kind: OutcomeKind, frame: DataFrame) -> Outcome {
        let notices = std::mem::take(&mut *self.notices.lock().unwrap_or_else(PoisonError::into_inner));
        let effects = std::mem::take(&mut *self.effects.lock().unwrap_or_else(PoisonError::into_inner));
        Outcome { frame, kind, plans: vec![], notices, effects }
    }

    /// The outcome of a statement that shows nothing.
    pub fn done(&self) -> Result<Outcome> {
        Ok(self.outcome(OutcomeKind::Effect, self.no_rows()?))
    }

    pub fn show_rows(&self, rows: RecordBatch) -> Result<Outcome> {
        Ok(self.outcome(OutcomeKind::Query, self.frame(rows)?))
    }

    pub fn show_plans(&self, plans: Vec<Plan>, verbose: bool) -> Result<Outcome> {
        let frame = self.frame(plan_rows(&plans, verbose || self.session.verbose))?;
        Ok(Outcome { plans, ..self.outcome(OutcomeKind::Plans, frame) })
    }
}
