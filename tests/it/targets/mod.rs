//! Targets that come from files and from Rust values.

mod arrow;
mod avro;
mod connect;
mod contracts;
mod dbt;
mod ddl;
mod files;
mod functions;
mod in_code;
mod json_schema;
mod loading;
mod protobuf;
mod quoted_files;
mod samples;
mod spark;

use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Error, Session, Statement};
use tempfile::TempDir;

use crate::support::{assert_has, rows};

/// A session on an empty warehouse, with a folder for schema files.
struct Bench {
    session: Session,
    folder: TempDir,
}

impl Bench {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let session = Session::new(SessionContext::new().enable_url_table());
        session.register_catalog(Catalog::filesystem(folder.path().join("warehouse").to_str().unwrap()).unwrap());
        session.use_namespace("iceberg", "default");
        Self { session, folder }
    }

    /// Writes a file, and returns its name as a target.
    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        format!("SCHEMA OF '{}'", path.display())
    }

    async fn rows(&self, sql: &str) -> Vec<String> {
        rows(&self.session, sql).await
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
        assert_has(&error, message);
    }
}
