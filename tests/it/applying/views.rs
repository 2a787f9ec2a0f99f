//! `breaks_views`: which of the catalog's views a step is said to break.

use std::path::Path;

use datafusion_evolve::{Hazard, Session};
use itertools::Itertools;
use serde_json::json;
use sqlx::{Connection, SqliteConnection};

use super::{plan, session_with};
use crate::lake::Lake;
use crate::support::{assert_has, python, rows, try_rows};

const TABLES: &str = "
    CREATE TABLE orders (id INT, note STRING, qty INT, address STRUCT<city STRING, zip STRING>, tags ARRAY<STRING>);
    CREATE TABLE customers (id INT, note STRING, name STRING)";

/// Each view's name and query. `$` is the namespace.
const VIEWS: [(&str, &str); 20] = [
    ("plain", "SELECT id, note FROM orders"),
    ("aliased", "SELECT o.NOTE AS remark FROM $.orders AS o"),
    ("quoted", "SELECT `o`.`note` FROM `lake`.`$`.`orders` `o`"),
    ("star", "SELECT * FROM orders"),
    ("own_star", "SELECT o.* FROM orders o JOIN customers c ON c.id = o.id"),
    ("others_star", "SELECT c.* FROM orders o JOIN customers c ON c.id = o.id"),
    ("others_note", "SELECT c.note, o.qty FROM orders o JOIN customers c ON c.id = o.id"),
    ("filtered", "SELECT id FROM orders WHERE upper(note) = 'it\\'s'"),
    ("joined_using", "SELECT name FROM orders JOIN customers USING (note)"),
    ("joined_naturally", "SELECT name FROM orders NATURAL JOIN customers"),
    ("in_cte", "WITH x AS (SELECT note AS n FROM orders) SELECT n FROM x"),
    ("in_subquery", "SELECT name FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.note = c.name)"),
    ("windowed", "SELECT rank() OVER (PARTITION BY note ORDER BY id) AS r FROM orders"),
    ("exploded", "SELECT tag FROM orders LATERAL VIEW explode(tags) t AS tag"),
    ("counted", "SELECT count(*) AS n, sum(qty * 2) AS q FROM orders -- note"),
    ("city", "SELECT address.city FROM orders"),
    ("whole_address", "SELECT address FROM orders"),
    ("on_view", "SELECT id FROM plain"),
    ("on_view_on_view", "SELECT count(*) AS n FROM $.on_view"),
    ("unrelated", "SELECT note, count(*) AS orders FROM customers GROUP BY note"),
];

/// Each step with the views that it must name, and no other.
const STEPS: [(&str, &str); 4] = [
    (
        "RENAME COLUMN note TO remark2",
        "aliased filtered in_cte in_subquery joined_naturally joined_using on_view on_view_on_view own_star plain quoted star windowed",
    ),
    ("DROP COLUMN tags", "exploded joined_naturally own_star star"),
    ("DROP COLUMN address.zip", "joined_naturally own_star star whole_address"),
    ("ADD COLUMN more INT", ""),
];

/// The views of the lake's namespace that the note names.
async fn named(session: &Session, lake: &Lake, step: &str) -> String {
    let planned = plan(session, &format!("ALTER TABLE orders {step}")).await;
    let row = &planned.plans()[0].steps[0];
    let note = row.note.as_deref().unwrap_or_default();
    let names = note.split_once("It may break").unwrap_or_default().1.split([' ', ',']);
    let names =
        names.filter_map(|name| name.strip_prefix(&lake.namespace)).map(|name| name.trim_matches('.')).join(" ");
    assert!(names.is_empty() || row.hazards.contains(&Hazard::BreaksViews));
    names
}

/// Stores a view as Java's JDBC catalog does.
async fn store_view(lake: &Lake, name: &str, dialect: &str, sql: &str) {
    let version = |id, sql: &str| json!({"version-id": id, "default-namespace": [lake.namespace], "representations": [{"type": "sql", "dialect": dialect, "sql": sql}]});
    let metadata = json!({"current-version-id": 2, "versions": [version(1, "SELECT * FROM orders"), version(2, sql)]});
    let file = Path::new(lake.warehouse()).join(format!("{name}.gz.metadata.json"));
    let mut encoder = flate2::write::GzEncoder::new(std::fs::File::create(&file).unwrap(), Default::default());
    serde_json::to_writer(&mut encoder, &metadata).unwrap();
    encoder.finish().unwrap();
    let mut database =
        SqliteConnection::connect(&format!("sqlite://{}/catalog.db", lake.folder().display())).await.unwrap();
    let insert = sqlx::query("INSERT INTO iceberg_tables VALUES ('iceberg', $1, $2, $3, NULL, 'VIEW')");
    insert.bind(&lake.namespace).bind(name).bind(file.to_str()).execute(&mut database).await.unwrap();
}

#[tokio::test]
async fn a_step_names_the_views_that_use_its_column() {
    let lake = Lake::sqlite();
    let session = session_with(&lake, TABLES).await;
    for (name, sql) in VIEWS {
        store_view(&lake, name, "spark", &sql.replace('$', &lake.namespace)).await;
    }
    for (step, views) in STEPS {
        assert_eq!(named(&session, &lake, step).await, views, "{step}");
    }
    let all = VIEWS.iter().map(|(name, _)| name).filter(|name| **name != "unrelated").sorted().join(" ");
    assert_eq!(named(&session, &lake, "RENAME TO purchases").await, all);
}

/// Spark is the judge: whatever it can no longer read must have been named.
#[tokio::test]
#[ignore = "needs Spark and Iceberg Java's REST handlers"]
async fn no_view_that_spark_made_breaks_unnamed() {
    let lake = Lake::java_rest();
    let (session, here) = (session_with(&lake, TABLES).await, &lake.namespace);
    let spark = |statements: Vec<String>| {
        let answers = python(
            "spark_sql.py",
            [lake.properties["uri"].clone(), format!("USE {here}")].into_iter().chain(statements),
        );
        answers.lines().skip(1).map(|answer| answer.starts_with("{\"error\"").then(|| answer.to_owned())).collect_vec()
    };
    let created =
        spark(VIEWS.iter().map(|(name, sql)| format!("CREATE VIEW {name} AS {}", sql.replace('$', here))).collect());
    assert_eq!(created.iter().flatten().collect_vec(), [""; 0]);
    assert_eq!(rows(&session, &format!("SHOW VIEWS IN {here}")).await.len(), VIEWS.len());
    for (step, views) in STEPS {
        assert_eq!(named(&session, &lake, step).await, views, "{step}");
    }
    let (step, views) = STEPS[0];
    rows(&session, &format!("ALTER TABLE orders {step}")).await;
    let failures = spark(VIEWS.iter().map(|(name, _)| format!("SELECT * FROM {name} LIMIT 0")).collect());
    let broken = VIEWS.iter().zip(failures).filter_map(|((name, _), failure)| failure.map(|_| *name)).collect_vec();
    assert!(broken.len() >= 8 && broken.iter().all(|name| views.split(' ').contains(name)), "{broken:?}");
}

#[tokio::test]
async fn a_view_that_cannot_be_read_is_named_with_those_on_top_of_it() {
    let lake = Lake::sqlite();
    let (session, here) = (session_with(&lake, TABLES).await, &lake.namespace);
    let long = format!("SELECT 1{} FROM customers", "+1".repeat(100_000));
    for (name, sql) in [
        ("garbled", "SELECT FROM (("),
        ("indirect", "SELECT * FROM IDENTIFIER('orders')"),
        ("long", long.as_str()),
        ("lost", "SELECT 1"),
    ] {
        store_view(&lake, name, "spark", sql).await;
    }
    store_view(&lake, "above", "trino", "SELECT a FROM \"garbled\"").await;
    std::fs::remove_file(Path::new(lake.warehouse()).join("lost.gz.metadata.json")).unwrap();
    let note =
        rows(&session, "SELECT note FROM explain_migration('ALTER TABLE orders DROP COLUMN qty')").await.concat();
    let expected =
        "It may break the view $.above. The SQL of the views $.garbled, $.indirect, $.long, $.lost could not be read.";
    assert_has(&note, &expected.replace('$', here));
}

#[tokio::test]
async fn a_commit_looks_at_views_only_if_breaking_them_is_denied() {
    let lake = Lake::sqlite();
    let session = session_with(&lake, TABLES).await;
    store_view(
        &lake,
        "v",
        "trino",
        "SELECT \"Qty\", note FROM iceberg.\"$\".orders".replace('$', &lake.namespace).as_str(),
    )
    .await;
    assert!(!rows(&session, "ALTER TABLE orders DROP COLUMN note").await.concat().contains("view"));
    session.deny([Hazard::BreaksViews]);
    rows(&session, "ALTER TABLE orders DROP COLUMN tags").await;
    for change in ["ALTER TABLE orders DROP COLUMN qty", "ALTER TABLE orders RENAME TO o", "DROP TABLE orders"] {
        assert_has(&try_rows(&session, change).await.unwrap_err().to_string(), "This run denies breaks_views");
    }
}

#[tokio::test]
async fn a_views_name_is_not_for_a_table() {
    let lake = Lake::sqlite();
    let (session, here) = (session_with(&lake, TABLES).await, &lake.namespace);
    store_view(&lake, "v", "spark", "SELECT 1").await;
    for listing in ["SHOW VIEWS".into(), format!("SHOW VIEWS IN {here}")] {
        assert_eq!(rows(&session, &listing).await, [format!("iceberg {here} v")]);
    }
    let statements = [
        "CREATE TABLE v (a INT)",
        "EXPLAIN MIGRATION CREATE OR EVOLVE TABLE v (a INT)",
        "CREATE TABLE v AS SELECT 1 a",
        "ALTER TABLE orders RENAME TO v",
        "SELECT * FROM v",
    ];
    for statement in statements {
        assert_has(&try_rows(&session, statement).await.unwrap_err().to_string(), ".v is a view");
    }
}

#[tokio::test]
async fn a_view_of_the_catalog_is_neither_replaced_nor_dropped() {
    let lake = Lake::sqlite();
    let session = session_with(&lake, TABLES).await;
    store_view(&lake, "plain", "spark", "SELECT id FROM orders").await;
    for sql in ["DROP VIEW plain", "DROP VIEW IF EXISTS plain", "CREATE OR REPLACE VIEW plain AS SELECT 1"] {
        assert_has(&try_rows(&session, sql).await.unwrap_err().to_string(), "plain is a view of the catalog");
    }
}
