//! The fixture for tests that need tables: a catalog, a namespace in it, and a temporary folder.

mod catalogs;
mod rows;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_evolve::{Catalog, FileAccess, Result, Session};
use tempfile::TempDir;
use tokio::sync::OnceCell;

pub use catalogs::variable;
pub use rows::{batch_of, canonical, compare_rows, text_rows};

use crate::support::{self, files_under};

/// A catalog's properties, and a namespace in it that no other test uses. A clone has the same tables.
#[derive(Clone)]
pub struct Lake {
    pub properties: BTreeMap<String, String>,
    pub namespace: String,
    folder: Arc<TempDir>,
    config: SessionConfig,
    /// Prefixes of stored locations, each with the folder that stands in for it.
    rebases: Vec<(String, String)>,
    shared_session: OnceCell<Session>,
}

impl Lake {
    /// A filesystem catalog whose warehouse is the folder itself, with the namespace `default`, which always exists.
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            properties: [("warehouse".into(), folder.path().display().to_string())].into(),
            namespace: "default".into(),
            folder: Arc::new(folder),
            config: SessionConfig::new().with_information_schema(true),
            rebases: vec![],
            shared_session: OnceCell::new(),
        }
    }

    /// A [new](Self::new) lake in which `sql` has run.
    pub async fn after(sql: &str) -> Self {
        let lake = Self::new();
        lake.run(sql).await;
        lake
    }

    /// A filesystem catalog whose warehouse and namespace are yet to be created. The other catalogs start from it.
    pub fn disk() -> Self {
        let lake = Self { namespace: format!("n{}", uuid::Uuid::new_v4().simple()), ..Self::new() };
        let warehouse = format!("{}/lake", lake.folder().display());
        lake.with("warehouse", &warehouse)
    }

    /// Sets a property of the catalog.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.properties.insert(key.into(), value.into());
        Self { shared_session: OnceCell::new(), ..self }
    }

    pub fn with_config(self, config: SessionConfig) -> Self {
        Self { config, shared_session: OnceCell::new(), ..self }
    }

    pub fn with_rebase(mut self, stored_prefix: &str, folder: &Path) -> Self {
        self.rebases.push((stored_prefix.into(), folder.display().to_string()));
        Self { shared_session: OnceCell::new(), ..self }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn warehouse(&self) -> &str {
        &self.properties["warehouse"]
    }

    /// Where a filesystem catalog keeps a file of the table `t`.
    pub fn metadata(&self, file: &str) -> String {
        format!("{}/{}/t/metadata/{file}", self.warehouse(), self.namespace)
    }

    /// The folder of a table in a filesystem catalog on disk.
    pub fn table_path(&self, table: &str) -> PathBuf {
        Path::new(self.warehouse()).join(&self.namespace).join(table)
    }

    /// The files in [that folder](Self::table_path) whose names end in `suffix`, sorted.
    pub fn table_files(&self, table: &str, suffix: &str) -> Vec<PathBuf> {
        files_under(&self.table_path(table), suffix)
    }

    pub fn files(&self) -> FileAccess {
        FileAccess::new(&self.properties)
    }

    pub async fn open(&self) -> Result<Catalog> {
        let mut builder = Catalog::builder("iceberg").properties(&self.properties);
        for (stored_prefix, folder) in &self.rebases {
            builder = builder.rebase(stored_prefix, folder);
        }
        builder.open().await
    }

    /// A new session, with a connection of its own, whose bare names resolve in the lake's namespace.
    pub async fn session(&self) -> Session {
        let session = Session::new(SessionContext::new_with_config(self.config.clone()));
        session.register_catalog(self.open().await.unwrap());
        session.use_namespace("iceberg", &self.namespace);
        session
    }

    /// The session in which [`Self::run`] and its kin run. It is opened at its first use.
    pub async fn shared_session(&self) -> &Session {
        self.shared_session.get_or_init(|| self.session()).await
    }

    /// A new session in which the table `t` has the column `a` and the row `1`.
    pub async fn with_table(&self) -> Session {
        let session = self.session().await;
        let script = format!("CREATE SCHEMA {}; CREATE TABLE t (a INT); INSERT INTO t VALUES (1)", self.namespace);
        support::rows(&session, &script).await;
        session
    }

    /// The shell on this catalog, with none of the machine's own settings.
    pub fn shell(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_datafusion-evolve"));
        command.env_clear().env("HOME", self.folder()).current_dir(self.folder());
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.args(["-q", "--format", "csv", "--namespace", &self.namespace]);
        for (key, value) in &self.properties {
            command.arg("-P").arg(format!("{key}={value}"));
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}
