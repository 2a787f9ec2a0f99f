//! Targets that come from files and from Rust values.

mod arrow;
mod avro;
mod contracts;
mod files;
mod in_code;
mod samples;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Error, Session, Statement};
use itertools::Itertools;
use tempfile::TempDir;

/// A session on an empty warehouse, with a folder for schema files.
struct Bench {
    session: Session,
    folder: TempDir,
}

impl Bench {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let warehouse = folder.path().join("warehouse");
        let catalog = Catalog::builder("iceberg").property("warehouse", warehouse.to_str().unwrap()).open().await;
        let session = Session::new(SessionContext::new().enable_url_table());
        session.register_catalog(catalog.unwrap());
        session.use_namespace("iceberg", "default");
        Self { session, folder }
    }

    /// Writes a file, and returns its name as a target.
    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        format!("SCHEMA OF '{}'", path.display())
    }

    /// Each row, with its cells joined by spaces.
    async fn rows(&self, sql: &str) -> Vec<String> {
        let frame = self.session.sql(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        let batches = frame.collect().await.unwrap();
        let cells = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch.columns(), row)));
        cells
            .map(|(columns, row)| columns.iter().map(|column| array_value_to_string(column, row).unwrap()).join(" "))
            .collect()
    }

    /// Runs one change, and returns its steps as SQL.
    async fn steps(&self, sql: &str) -> Result<Vec<String>, Error> {
        let outcome = self.session.execute(&Statement::split(sql)?[0]).await?;
        Ok(outcome.plans.iter().flat_map(|plan| &plan.steps).map(|planned| planned.step.to_string()).collect())
    }

    /// Evolves `table`, checks that a second run plans nothing, and returns the first one's steps.
    async fn evolve(&self, table: &str, target: &str) -> Vec<String> {
        let sql = format!("CREATE OR EVOLVE TABLE {table} {target}");
        let steps = self.steps(&sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        assert_eq!(self.steps(&sql).await.unwrap(), [""; 0], "{sql}");
        steps
    }

    /// Checks that `target` creates exactly the table that the column list `columns` states.
    async fn assert_creates(&self, target: &str, columns: &str) {
        self.evolve("t", target).await;
        let explain = format!("EXPLAIN MIGRATION ALTER TABLE t EVOLVE TO ({columns})");
        assert_eq!(self.steps(&explain).await.unwrap(), [""; 0], "{target}");
        self.rows("DROP TABLE t").await;
    }

    async fn assert_refuses(&self, target: &str, message: &str) {
        let error = self.steps(&format!("CREATE TABLE refused {target}")).await.unwrap_err().to_string();
        assert!(error.contains(message), "expected {message:?} in: {error}");
    }
}
