//! Migration files and schema files.

mod by_hand;
mod generating;
mod hostile;
mod racing;
mod running;
mod samples;
mod undoing;

use std::fs;
use std::path::PathBuf;

use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Result, Session};
use tempfile::TempDir;

use crate::support::{self, assert_has, cells};

/// A warehouse, a migrations folder beside it, and a session on them.
struct Repo {
    root: TempDir,
    session: Session,
}

impl Repo {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("migrations")).unwrap();
        Self { session: session_in(&root, "default"), root }
    }

    fn dry_run(&self) -> Session {
        let session = Session::dry_run(SessionContext::new());
        session.register_catalog(Catalog::filesystem(self.root.path().join("warehouse").to_str().unwrap()).unwrap());
        session.use_namespace("iceberg", "default");
        session
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join("migrations").join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    fn add(&self, name: &str, up: &str, down: &str) {
        self.write(name, format!("-- migrate:up\n{up};\n-- migrate:down\n{down};\n"));
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("")).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Each row's cells in these columns (in all, if none is named), with `|` between them.
    /// `m/` in SQL, rows and errors stands for the folder.
    async fn run_in(&self, session: &Session, sql: &str, columns: &[&str]) -> Result<Vec<String>> {
        let folder = self.path("").display().to_string();
        let frame = session.sql(&sql.replace("'m/", &format!("'{folder}"))).await?;
        let frame = if columns.is_empty() { frame } else { frame.select_columns(columns)? };
        Ok(cells(&frame.collect().await?).iter().map(|row| row.join("|").replace(&folder, "m/")).collect())
    }

    async fn pick(&self, columns: &[&str], sql: &str) -> Vec<String> {
        self.run_in(&self.session, sql, columns).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
    }

    async fn run(&self, sql: &str) -> Vec<String> {
        self.pick(&[], sql).await
    }

    async fn error(&self, sql: &str) -> String {
        let error = self.run_in(&self.session, sql, &[]).await.expect_err(sql);
        error.to_string().replace(self.path("").to_str().unwrap(), "m/")
    }

    async fn statuses(&self) -> Vec<String> {
        self.pick(&["status"], "SHOW MIGRATIONS FROM 'm/'").await
    }

    /// Generates a file for `change`, and applies it.
    async fn migrate(&self, change: &str) {
        self.run(&format!("EXPLAIN MIGRATION {change} INTO 'm/'; MIGRATE UP FROM 'm/'")).await;
    }
}

fn session_in(root: &TempDir, namespace: &str) -> Session {
    let session = support::session_in(&root.path().join("warehouse"));
    session.use_namespace("iceberg", namespace);
    session
}
