//! The SQL functions in a host that calls only DataFusion's own `sql()`.

use datafusion::error::Result;
use datafusion::prelude::SQLOptions;

use super::Bench;
use crate::support::{assert_has, cells, session_in, try_rows};

const ADD: &str = "SELECT op, name, status FROM evolve_table('ALTER TABLE t ADD COLUMN b INT')";

impl Bench {
    async fn with_table() -> Self {
        let bench = Self::new();
        bench.rows("CREATE TABLE t (a INT)").await;
        bench
    }

    async fn plain(&self, sql: &str) -> Result<Vec<String>> {
        Ok(cells(&self.session.context().sql(sql).await?.collect().await?).concat())
    }

    async fn columns(&self) -> Vec<String> {
        self.plain("SELECT name FROM schema_history('t')").await.unwrap()
    }
}

#[tokio::test]
async fn a_plain_context_explains_and_commits_only_once_the_host_opts_in() {
    let bench = Bench::with_table().await;
    let policy = "SELECT op FROM explain_migration('ALTER TABLE t EVOLVE TO (a BIGINT, b INT)') WHERE NOT reversible";
    assert_eq!(bench.plain(policy).await.unwrap(), ["type_change"]);
    assert_has(&bench.plain(ADD).await.unwrap_err().to_string(), "'evolve_table' not found");
    assert_eq!(bench.columns().await, ["a"]);

    bench.session.register_evolve_table();
    assert_eq!(bench.plain(ADD).await.unwrap(), ["add_column", "b", "applied"]);
    assert_eq!(bench.columns().await, ["a", "b"]);
}

#[tokio::test]
async fn a_plan_commits_once_when_it_runs_and_not_before() {
    let bench = Bench::with_table().await;
    bench.session.register_evolve_table();
    let frame = bench.session.context().sql(ADD).await.unwrap();
    frame.clone().create_physical_plan().await.unwrap();
    assert_eq!(bench.columns().await, ["a"]);
    for _ in 0..2 {
        assert_eq!(cells(&frame.clone().collect().await.unwrap()), [["add_column", "b", "applied"]]);
    }
}

#[tokio::test]
async fn a_session_without_ddl_cannot_commit_from_a_query() {
    let bench = Bench::with_table().await;
    bench.session.register_evolve_table();
    let reader = bench.session.clone().with_options(SQLOptions::new().with_allow_ddl(false));
    assert_has(&try_rows(&reader, ADD).await.unwrap_err().to_string(), "DDL");
    assert_eq!(bench.columns().await, ["a"]);
}

#[tokio::test]
async fn a_version_sees_another_writer_and_pins_a_change() {
    let bench = Bench::with_table().await;
    let version = async || bench.plain("SELECT table_version('t')").await.unwrap().remove(0);
    let pinned = async |version| bench.steps(&format!("ALTER TABLE t DROP COLUMN a EXPECT VERSION '{version}'")).await;
    let cached = version().await;

    session_in(&bench.folder.path().join("warehouse")).sql("ALTER TABLE t ADD COLUMN b INT").await.unwrap();
    assert_ne!(version().await, cached);
    assert_has(&pinned(cached.clone()).await.unwrap_err().to_string(), &cached);
    assert_eq!(pinned(version().await).await.unwrap(), ["DROP COLUMN a"]);
}
