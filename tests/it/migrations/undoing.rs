//! Whatever files have run, going down passes through the tables that going up did.

use datafusion_evolve::{Definition, Step};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::Repo;
use crate::syntax::arbitrary::check;

/// Few names, so that they are used again and again.
fn step() -> impl Strategy<Value = String> {
    let paths = select(&["a", "b", "c", "a.a", "a.b", "b.a", "c.a"][..]);
    (0..12, paths, select(&["a", "b", "c"][..])).prop_map(|(kind, path, name)| match kind {
        0..3 => format!("DROP COLUMN {path}"),
        3 => format!("ADD COLUMN {path} INT FIRST"),
        4 => format!("ADD COLUMN {path} STRUCT<a INT, b STRING>"),
        5..7 => format!("RESTORE COLUMN {path}"),
        7..9 => format!("RENAME COLUMN {path} TO {name}"),
        9 => format!("ALTER COLUMN {path} AFTER {name}"),
        10 => format!("ALTER COLUMN {path} COMMENT '{name}'"),
        _ => format!("SET TBLPROPERTIES ('write.metadata.metrics.column.{path}' = 'full')"),
    })
}

/// Those of `wishes` that can run together, up to the first restore. A field comes back in its last stored form,
/// which a file that restored and changed it in one commit would alter for good.
fn possible(table: &Definition, wishes: &[String]) -> Vec<Step> {
    let mut steps = vec![];
    for wish in wishes {
        steps.extend(Step::parse(wish).unwrap());
        if table.apply(&steps).is_err() {
            steps.pop();
        } else if wish.starts_with("RESTORE") {
            break;
        }
    }
    steps
}

async fn table(repo: &Repo) -> Definition {
    let mut table = repo.session.definition("t").await.unwrap();
    table.properties.remove("evolve.schema-order");
    table
}

#[test]
fn each_down_gives_the_table_before_its_up_with_the_same_field_ids() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    check(30, vec(vec(step(), 1..8), 2..6), |files| {
        runtime.block_on(async {
            let repo = Repo::new();
            repo.run("CREATE TABLE t (id INT, a STRUCT<a INT, b INT>, b STRUCT<a STRING, z INT>)").await;
            let mut earlier = vec![];
            for wishes in &files {
                let before = repo.session.definition("t").await.unwrap();
                let steps = possible(&before, wishes);
                if before.apply(&steps).is_ok_and(|after| after.schema != before.schema) {
                    earlier.push(table(&repo).await);
                    repo.migrate(&Step::to_sql("t", &steps)).await;
                }
            }
            let text: String = repo.names().iter().map(|name| repo.read(name)).collect();
            for (version, before) in earlier.iter().enumerate().rev() {
                let down = format!("MIGRATE DOWN FROM 'm/' TO '{version:04}' ALLOW (drop_column)");
                repo.run_in(&repo.session, &down, &[]).await.unwrap_or_else(|error| panic!("{text}\n{error}"));
                assert_eq!(table(&repo).await.schema, before.schema, "{text}\n{down}");
                assert_eq!(table(&repo).await.properties, before.properties, "{text}\n{down}");
            }
        });
    });
}

#[tokio::test]
async fn fields_that_swapped_names_before_their_struct_was_dropped_come_back_unswapped() {
    let repo = Repo::new();
    repo.run("CREATE TABLE t (id INT, s STRUCT<a INT, b INT>); INSERT INTO t VALUES (0, {a: 1, b: 2})").await;
    let swap = "RENAME COLUMN s.a TO x, RENAME COLUMN s.b TO a, RENAME COLUMN s.x TO b";
    repo.migrate(&format!("ALTER TABLE t {swap}, DROP COLUMN s")).await;
    assert_eq!(repo.run("MIGRATE DOWN FROM 'm/' TO '0000'; SELECT s FROM t").await, ["{a: 1, b: 2}"]);
}
