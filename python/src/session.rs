//! The crate's session, for `Connection`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_pyarrow::PyArrowType;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_evolve::{Catalog, Error, Hazard, OutcomeKind, Plan, Result, Statement};
use futures::{FutureExt, TryStreamExt};
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::changeset::{Changeset, Source};
use crate::error::exception;
use crate::rows::Rows;
use crate::wait::{Stop, until, wait};
use crate::{bind, ffi, plan, progress};

#[pyclass(frozen)]
pub struct Session(datafusion_evolve::Session);

/// The result of a script's last statement, the plans of those before it, and the notices of all.
#[derive(Default)]
struct ScriptResult {
    rows: Rows,
    plans: Vec<Plan>,
    earlier_plans: Vec<Plan>,
    notices: Vec<String>,
    is_insert: bool,
}

#[pymethods]
impl Session {
    #[new]
    fn open(
        py: Python,
        catalog: &str,
        namespace: &str,
        properties: HashMap<String, String>,
        rebases: Vec<(String, String)>,
        default_warehouse: Option<String>,
        dry_run: bool,
    ) -> PyResult<Self> {
        let mut builder = Catalog::builder(catalog).user_config().properties(properties);
        if let Some(folder) = default_warehouse {
            builder = builder.default_warehouse(folder);
        }
        for (old, new) in rebases {
            builder = builder.rebase(old, new);
        }
        wait(py, async |stop| {
            let config = SessionConfig::from_env()?.with_information_schema(true);
            let context = SessionContext::new_with_config(config).enable_url_table();
            let start = if dry_run { datafusion_evolve::Session::dry_run } else { datafusion_evolve::Session::new };
            let session = start(context);
            session.register_catalog(until(stop, builder.open()).await?);
            session.use_namespace(catalog, namespace);
            Ok(Self(session))
        })
    }

    /// The same session, which calls `show` with a line of text while it checks or rewrites files.
    fn with_progress(&self, show: Py<PyAny>) -> Self {
        Self(self.0.clone().with_progress(progress::reporter(show)))
    }

    fn with_cluster(&self, py: Python, address: &str) -> PyResult<Self> {
        self.0.clone().with_cluster(address).map(Self).map_err(|error| exception(py, error))
    }

    /// Runs a script. `literals` take the places of the `?` in `sql`.
    fn execute<'py>(&self, py: Python<'py>, sql: &str, literals: Vec<String>) -> PyResult<Bound<'py, PyTuple>> {
        let result = wait(py, async |stop| self.run(&bind::statements(self.0.context(), sql, &literals)?, stop).await)?;
        let plans = |plans: &[Plan]| plans.iter().map(|plan| plan::to_python(py, plan)).collect::<PyResult<Vec<_>>>();
        (result.rows, plans(&result.plans)?, result.notices, result.is_insert, plans(&result.earlier_plans)?)
            .into_pyobject(py)
    }

    fn set_policy(&self, py: Python, deny: Vec<String>, namespaces: Vec<(String, String)>) -> PyResult<()> {
        for (old, new) in &namespaces {
            self.0.map_namespace(old, new).map_err(|error| exception(py, error))?;
        }
        let hazards = deny.iter().map(|name| name.parse()).collect::<Result<Vec<Hazard>>>();
        self.0.deny(hazards.map_err(|error| exception(py, error))?);
        Ok(())
    }

    /// Plans the files in a dry run. `is_reviewed` spares looking at the views.
    fn plan(&self, py: Python, source: Source, is_reviewed: bool) -> PyResult<Changeset> {
        let run = wait(py, async |stop| {
            let files = source.files()?;
            if is_reviewed {
                until(stop, self.0.rehearse(&files)).await
            } else {
                until(stop, self.0.plan(&files)).await
            }
        })?;
        Ok(Changeset { session: self.0.clone(), run })
    }

    fn apply(&self, py: Python, planned: &Changeset) -> PyResult<Changeset> {
        let run = wait(py, async |stop| self.0.apply_until(&planned.run, stop.map(drop)).await)?;
        Ok(Changeset { session: self.0.clone(), run })
    }

    /// The file, and the error of each table that is left out of it.
    fn dump(&self, py: Python, name: &str, exact: bool) -> PyResult<(String, Vec<Py<PyBaseException>>)> {
        let (file, failures) = wait(py, async |stop| until(stop, self.0.dump_with(name, exact)).await)?;
        Ok((file, failures.into_iter().map(|error| exception(py, error).into_value(py)).collect()))
    }

    fn register(
        &self,
        py: Python,
        name: &str,
        schema: PyArrowType<Schema>,
        batches: PyArrowType<Vec<RecordBatch>>,
    ) -> PyResult<()> {
        wait(py, async |_| {
            let table = MemTable::try_new(Arc::new(schema.0), vec![batches.0])?;
            self.0.context().deregister_table(name)?;
            self.0.context().register_table(name, Arc::new(table))?;
            Ok(())
        })
    }

    fn unregister(&self, py: Python, name: &str) -> PyResult<()> {
        wait(py, async |_| Ok(self.0.context().deregister_table(name).map(drop)?))
    }

    fn catalog(&self, py: Python, name: &str) -> PyResult<ffi::Catalog> {
        let absent = || exception(py, Error::NotFound(format!("Catalog {name} does not exist.")));
        self.0.context().catalog(name).map(ffi::Catalog).ok_or_else(absent)
    }

    fn table_function(&self, py: Python, name: &str) -> PyResult<ffi::TableFunction> {
        if name == "evolve_table" {
            self.0.register_evolve_table();
        }
        ffi::TableFunction::of(self.0.context(), name).map_err(|error| exception(py, error.into()))
    }

    fn scalar_function(&self, py: Python, name: &str) -> PyResult<ffi::ScalarFunction> {
        ffi::ScalarFunction::of(self.0.context(), name).map_err(|error| exception(py, error.into()))
    }
}

impl Session {
    async fn run(&self, statements: &[Statement], stop: Stop) -> Result<ScriptResult> {
        until(stop.clone(), self.0.prefetch(statements).map(Ok)).await?;
        let mut result = ScriptResult::default();
        for (index, statement) in statements.iter().enumerate() {
            let is_last = index + 1 == statements.len();
            self.run_one(statement, is_last, stop.clone(), &mut result).await.map_err(|error| match error {
                Error::Interrupted if index > 0 => Error::Invalid(format!(
                    "Interrupted at the statement on line {}. Those before it have run.",
                    statement.line()
                )),
                error => error,
            })?;
        }
        Ok(result)
    }

    async fn run_one(&self, statement: &Statement, is_last: bool, stop: Stop, result: &mut ScriptResult) -> Result<()> {
        let outcome = self.0.execute_until(statement, stop.clone().map(drop)).await?;
        result.is_insert = outcome.kind == OutcomeKind::Insert;
        result.earlier_plans.extend(std::mem::replace(&mut result.plans, outcome.plans));
        result.notices.extend(outcome.notices);
        // After a commit, a stop is too late, and must not pass for one that prevented it.
        let is_done = outcome.kind != OutcomeKind::Query;
        let rows = async {
            let mut stream = outcome.frame.execute_stream().await?;
            while !is_last && stream.try_next().await?.is_some() {}
            if is_last { Rows::start(stream).await } else { Ok(Rows::default()) }
        };
        result.rows = if is_done { rows.await } else { until(stop, rows).await }?;
        Ok(())
    }
}
