//! A statement means the same by every route: plain, prepared, analyzed, and through the context's own `sql()`.

use datafusion::prelude::SessionContext;
use datafusion_evolve::{Catalog, Result, Session};

use crate::lake::{Lake, text_rows};
use crate::support::assert_has;

const WRAPPERS: [&str; 3] = ["@", "PREPARE p AS @; EXECUTE p", "EXPLAIN ANALYZE @"];
const TABLE: &str = "CREATE TABLE t (i INT, x DOUBLE, d DECIMAL(38, 18), ts TIMESTAMP, s STRUCT<a INT, b INT>)";

/// The rows of the last statement.
async fn by_context(session: &Session, script: &str) -> Result<String> {
    let mut rows = vec![];
    for statement in script.split("; ") {
        rows = session.context().sql(statement).await?.collect().await?;
    }
    Ok(text_rows(&rows).join("; "))
}

async fn by_route(lake: &Lake, is_context: bool, script: &str) -> Result<String> {
    let outcome = match is_context {
        true => by_context(lake.shared_session().await, script).await,
        false => lake.try_run(script).await.map(|rows| text_rows(&rows).join("; ")),
    };
    _ = lake.try_run("DEALLOCATE p").await;
    outcome
}

#[tokio::test]
async fn every_route_stores_and_finds_the_same_values() {
    let lake = Lake::after(TABLE).await;
    let (mut stored, all) = (0, "FROM t WHERE x = 9.99 AND d = 1.1 AND ts = '9999-12-31' AND s.a = 1");
    for (is_context, wrapper) in itertools::iproduct!([false, true], WRAPPERS) {
        let run = async |sql: &str| by_route(&lake, is_context, &wrapper.replace('@', sql)).await;
        for source in [
            "VALUES (2, 9.99, 1.1, TIMESTAMP '9999-12-31', {b: 2, a: 1})",
            "SELECT i, x, 1.1, TIMESTAMP '9999-12-31', {a: 1} FROM (VALUES (9.99, 2)) v(x, i)",
        ] {
            run(&format!("INSERT INTO t {source}")).await.unwrap_or_else(|error| panic!("{wrapper}: {error}"));
            stored += 1;
        }
        for source in ["VALUES ({a: 1, bb: 2})", "SELECT {a: 1, bb: 2}"] {
            let error = run(&format!("INSERT INTO t (s) {source}")).await.unwrap_err();
            assert_has(&error.to_string(), "s has no field bb");
        }
        let error = run("INSERT INTO t (x) SELECT i * 9223372036854775807 FROM t").await.unwrap_err();
        assert_has(&error.to_string(), "overflows BIGINT");
        let query = wrapper.replace("EXPLAIN ANALYZE ", "").replace('@', &format!("SELECT count(*) {all}"));
        assert_eq!(by_route(&lake, is_context, &query).await.unwrap(), stored.to_string(), "{wrapper}");
    }
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, stored.to_string());
}

#[tokio::test]
async fn the_context_refuses_what_its_parser_has_already_changed() {
    let lake = Lake::after(TABLE).await;
    for (sql, reason) in [
        ("INSERT INTO t (d) VALUES (1.2345678901234567891)", "Put it in quotes"),
        ("INSERT INTO t (i, x) WITH v(x, i) AS (VALUES (9.99, 2)) SELECT i, x FROM v", "SELECT * FROM (VALUES ..)"),
    ] {
        assert_has(&by_context(lake.shared_session().await, sql).await.unwrap_err().to_string(), reason);
    }
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, "0");
}

#[tokio::test]
async fn what_the_context_keeps_sees_new_rows_and_never_writes_to_the_wrong_column() {
    let lake = Lake::after("CREATE TABLE t (a INT, b INT)").await;
    let run = async |sql: &str| by_context(lake.shared_session().await, sql).await;
    let kept = "PREPARE add AS INSERT INTO t (a, b) VALUES (1, 2); PREPARE b AS SELECT b FROM t";
    run(&format!("{kept}; CREATE VIEW v AS SELECT a, b FROM t; EXECUTE add")).await.unwrap();
    assert_eq!([run("EXECUTE b").await.unwrap(), run("SELECT * FROM v").await.unwrap()], ["2", "1 2"]);

    lake.run("ALTER TABLE t RENAME COLUMN b TO old_b, ADD COLUMN b INT FIRST").await;
    assert_has(&run("EXECUTE add").await.unwrap_err().to_string(), "The columns of default.t have changed");
    assert_eq!([run("EXECUTE b").await.unwrap(), run("SELECT * FROM v").await.unwrap()], ["NULL", "1 NULL"]);

    lake.run("ALTER TABLE t ALTER COLUMN a TYPE BIGINT").await;
    assert_has(&run("SELECT * FROM v").await.unwrap_err().to_string(), "Create or prepare it again");
}

#[tokio::test]
async fn a_dry_run_checks_an_insert_and_copies_nothing() {
    let lake = Lake::after(TABLE).await;
    let (dry, out) = (Session::dry_run(SessionContext::new()), lake.folder().join("out.csv"));
    dry.register_catalog(Catalog::filesystem(lake.folder().to_str().unwrap()).unwrap());
    dry.use_namespace("iceberg", "default");
    assert_has(&dry.sql("INSERT INTO t (s) SELECT {a: 1, bb: 2}").await.unwrap_err().to_string(), "no field bb");
    for wrapper in ["", "EXPLAIN ANALYZE "] {
        by_context(&dry, &format!("{wrapper}COPY (SELECT 1) TO '{}'", out.display())).await.unwrap();
    }
    assert!(!out.exists());
}
