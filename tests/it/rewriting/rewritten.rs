//! Late rows that Spark writes again before `CATCH UP` has come for them, and undoing after a compaction.

use itertools::Itertools;

use super::{SHELL, run_histories};
use crate::lake::{Lake, variable};
use crate::support::{assert_has, insert_late, python, spark};

const COMPACT: &str = "CALL system.rewrite_data_files(table => '@', options => map('rewrite-all', 'true'))";
const EXPIRE: &str = "CALL system.expire_snapshots(table => '@', older_than => TIMESTAMP '2999-01-01')";
const ALL_BACK: &str = "1 a 10; 2 a NULL; 3 a 30; 4 b 40; 5 b NULL; 6 c 60";

/// What Spark does to a table whose rows 3 to 6 are late, and the rows that `CATCH UP` then leaves.
struct Case {
    name: &'static str,
    history: &'static [&'static str],
    rows: &'static str,
    /// The rows and the count of those that lose their value, if neither a key nor row IDs tell which is which.
    without_identity: Option<(&'static str, u64)>,
}

const CASES: [Case; 9] = [
    Case { name: "compacted", history: &[COMPACT, COMPACT], rows: ALL_BACK, without_identity: None },
    Case {
        name: "deleted",
        history: &["DELETE FROM @ WHERE id = 4", COMPACT, "DELETE FROM @ WHERE id = 6", COMPACT],
        rows: "1 a 10; 2 a NULL; 3 a 30; 5 b NULL",
        without_identity: None,
    },
    Case {
        name: "given",
        history: &[COMPACT, "UPDATE @ SET qty = 7 WHERE id = 3", "UPDATE @ SET qty = 8 WHERE id = 4", COMPACT],
        rows: "1 a 10; 2 a NULL; 3 a 7; 4 b 8; 5 b NULL; 6 c 60",
        without_identity: None,
    },
    Case {
        name: "cleared",
        history: &["UPDATE @ SET qty = 7 WHERE id = 3", "UPDATE @ SET qty = NULL WHERE id = 3"],
        rows: "1 a 10; 2 a NULL; 3 a NULL; 4 b 40; 5 b NULL; 6 c 60",
        without_identity: None,
    },
    Case {
        name: "updated",
        history: &["UPDATE @ SET tag = 'z' WHERE id = 6", COMPACT],
        rows: "1 a 10; 2 a NULL; 3 a 30; 4 b 40; 5 b NULL; 6 z 60",
        without_identity: Some(("1 a 10; 2 a NULL; 3 a 30; 4 b 40; 5 b NULL; 6 z NULL", 1)),
    },
    Case {
        name: "merged",
        history: &[
            COMPACT,
            "MERGE INTO @ t USING (SELECT * FROM VALUES (3), (6), (9) AS s(id)) s ON t.id = s.id
             WHEN MATCHED AND s.id = 3 THEN DELETE WHEN MATCHED THEN UPDATE SET tag = 'z'
             WHEN NOT MATCHED THEN INSERT (id, tag, qty) VALUES (s.id, 'n', NULL)",
        ],
        rows: "1 a 10; 2 a NULL; 4 b 40; 5 b NULL; 6 z 60; 9 n NULL",
        without_identity: None,
    },
    Case {
        name: "replaced",
        history: &["DELETE FROM @ WHERE id = 3", "INSERT INTO @ VALUES (3, 'a', NULL)", COMPACT],
        rows: "1 a 10; 2 a NULL; 3 a NULL; 4 b 40; 5 b NULL; 6 c 60",
        without_identity: None,
    },
    Case {
        name: "branched",
        history: &[COMPACT, "ALTER TABLE @ CREATE BRANCH audit", "DELETE FROM @.branch_audit WHERE id = 3"],
        rows: ALL_BACK,
        without_identity: None,
    },
    Case {
        name: "sorted",
        history: &["CALL system.rewrite_data_files('@', 'sort', 'id DESC', map('rewrite-all', 'true'))"],
        rows: ALL_BACK,
        without_identity: None,
    },
];

/// The name of a kind of table, its key and its properties.
const KINDS: [(&str, &str, &str); 5] = [
    ("plain", "", "'write.metadata.metrics.default' = 'none'"),
    ("plain_mor", "", MERGE_ON_READ),
    ("keyed", ", PRIMARY KEY (id)", "'format-version' = '2'"),
    ("keyed_mor", ", PRIMARY KEY (id)", MERGE_ON_READ),
    ("numbered", "", "'format-version' = '3'"),
];
const MERGE_ON_READ: &str = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read', 'write.merge.mode' = 'merge-on-read'";

async fn with_late_rows(lake: &Lake, table: &str, key: &str, properties: &str) {
    let columns = format!("id INT NOT NULL, tag STRING, qty STRING{key}");
    lake.run(&format!("CREATE TABLE {table} ({columns}) TBLPROPERTIES ({properties})")).await;
    lake.run(&format!("INSERT INTO {table} VALUES (1, 'a', '10'), (2, 'a', NULL)")).await;
    let late = format!("INSERT INTO {table} VALUES (3, 'a', '030'), (4, 'b', '40'), (5, 'b', NULL), (6, 'c', '60')");
    let convert = format!("ALTER TABLE {table} ALTER COLUMN qty TYPE INT USING qty");
    insert_late(lake.shared_session().await, &late, &convert).await.unwrap();
}

fn run_spark(lake: &Lake, statements: impl IntoIterator<Item = (String, &'static str)>) {
    let named = |(table, sql): (String, &str)| sql.replace('@', &format!("default.{table}"));
    let statements = statements.into_iter().map(named).collect_vec();
    for (sql, answer) in statements.iter().zip(spark(lake.folder(), &statements)) {
        assert!(answer.is_array(), "{sql}\n{answer}");
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn catching_up_gives_each_row_its_value_or_counts_it() {
    let lake = Lake::new();
    let tables =
        CASES.iter().cartesian_product(KINDS).map(|(case, kind)| (format!("{}_{}", case.name, kind.0), case, kind));
    // Without a key, a row that is deleted and another that is inserted may be one that was changed.
    let tables = tables.filter(|(table, ..)| !table.starts_with("merged_plain")).collect_vec();
    for (table, _, (_, key, properties)) in &tables {
        with_late_rows(&lake, table, key, properties).await;
    }
    run_spark(&lake, tables.iter().flat_map(|(table, case, _)| case.history.iter().map(|sql| (table.clone(), *sql))));

    for (table, case, (kind, ..)) in tables {
        let catch_up = format!("ALTER TABLE {table} CATCH UP");
        let mut rows = case.rows;
        if let Some((left, lost)) = case.without_identity.filter(|_| kind.starts_with("plain")) {
            assert_has(&lake.error(&catch_up).await, &format!("at most {lost} late row"));
            lake.run(&format!("{catch_up} ALLOW (loses_values)")).await;
            rows = left;
        } else if case.name == "merged" && kind.starts_with("keyed") {
            // The row that was deleted and the one that was inserted may be one whose key was changed.
            assert_has(&lake.error(&catch_up).await, "at most 1 late row");
            lake.run(&format!("{catch_up} ALLOW (loses_values)")).await;
        } else {
            assert_has(&lake.rows(&catch_up).await, "applied");
        }
        assert_eq!(lake.rows(&format!("SELECT * FROM {table}")).await, rows, "{table}");
        assert_eq!(lake.rows(&format!("EXPLAIN MIGRATION {catch_up}")).await, "", "{table}");
        if case.name == "branched" {
            let branch = lake.rows(&format!("SELECT id, qty FROM {table} VERSION AS OF 'audit' WHERE id > 2")).await;
            assert_eq!(branch, "4 40; 5 NULL; 6 60", "{table}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn a_struct_that_spark_reads_as_null_comes_back_and_one_that_was_null_is_not_counted() {
    let lake = Lake::new();
    let tables = [("emptied", "a STRING", ""), ("kept", "a STRING, b BIGINT", ", b: 0")];
    for (table, fields, b) in tables {
        lake.run(&format!("CREATE TABLE {table} (id INT, o STRUCT<s STRUCT<{fields}>>)")).await;
        let late =
            format!("INSERT INTO {table} VALUES (1, {{s: {{a: '01'{b}}}}}), (2, NULL), (2, {{s: {{a: '2'{b}}}}})");
        let convert = format!("ALTER TABLE {table} ALTER COLUMN o.s.a TYPE INT USING o.s.a");
        insert_late(lake.shared_session().await, &late, &convert).await.unwrap();
        lake.run(&format!("INSERT INTO {table} VALUES (3, {{s: {{a: CAST(NULL AS INT){b}}}}})")).await;
    }
    let history = [COMPACT, COMPACT];
    run_spark(&lake, tables.iter().flat_map(|(table, ..)| history.map(|sql| (table.to_string(), sql))));
    assert_eq!(lake.rows("SELECT o IS NULL FROM emptied WHERE id = 1").await, "true");
    for (table, ..) in tables {
        lake.run(&format!("ALTER TABLE {table} CATCH UP")).await;
        let rows = lake.rows(&format!("SELECT id, o IS NULL, o.s.a FROM {table}")).await;
        assert_eq!(rows, "1 false 1; 2 false 2; 2 true NULL; 3 false NULL", "{table}");
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn an_update_of_one_field_costs_the_others_no_value_and_a_loss_names_them_all() {
    let lake = Lake::new();
    let whole = "ALTER COLUMN s TYPE STRUCT<a INT, b INT> USING s";
    let each = "ALTER COLUMN s.a TYPE INT USING s.a, ALTER COLUMN s.b TYPE INT USING s.b";
    let key = ", PRIMARY KEY (id)";
    for (table, key, convert) in [("whole", key, whole), ("parts", key, each), ("unkeyed", "", each)] {
        lake.run(&format!("CREATE TABLE {table} (id INT NOT NULL, s STRUCT<a STRING, b STRING>{key})")).await;
        let late = format!("INSERT INTO {table} VALUES (1, {{a: '1', b: '2'}}), (2, {{a: '3', b: '4'}})");
        insert_late(lake.shared_session().await, &late, &format!("ALTER TABLE {table} {convert}")).await.unwrap();
    }
    let history = ["UPDATE @ SET s.a = 9 WHERE id = 1", COMPACT];
    run_spark(
        &lake,
        ["whole", "parts", "unkeyed"].iter().flat_map(|table| history.map(|sql| (table.to_string(), sql))),
    );
    for table in ["whole", "parts"] {
        lake.run(&format!("ALTER TABLE {table} CATCH UP")).await;
        assert_eq!(lake.rows(&format!("SELECT id, s.a, s.b FROM {table}")).await, "1 9 2; 2 3 4", "{table}");
    }
    assert_has(&lake.error("ALTER TABLE unkeyed CATCH UP").await, "loses_values(s.a, s.b)");
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn a_row_that_has_become_like_another_never_gets_its_value() {
    let lake = Lake::new();
    for (table, key, properties) in KINDS {
        with_late_rows(&lake, table, key, properties).await;
    }
    run_spark(&lake, KINDS.map(|(table, ..)| (table.to_owned(), "UPDATE @ SET id = id + 1 WHERE tag = 'b'")));
    for (table, ..) in KINDS {
        lake.run(&format!("ALTER TABLE {table} CATCH UP ALLOW (loses_values)")).await;
        let shifted = if table == "numbered" { "40" } else { "NULL" };
        let rows = lake.rows(&format!("SELECT * FROM {table} WHERE id > 2")).await;
        assert_eq!(rows, format!("3 a 30; 5 b {shifted}; 6 b NULL; 6 c 60"), "{table}");
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn a_changed_key_is_counted_and_costs_no_other_row_its_value() {
    let lake = Lake::new();
    let updates =
        [("alone", "UPDATE @ SET id = 9 WHERE id = 4"), ("with_tag", "UPDATE @ SET id = 9, tag = 'z' WHERE id = 4")];
    let tables = updates
        .iter()
        .cartesian_product(&KINDS[..4])
        .map(|((name, sql), kind)| (format!("{name}_{}", kind.0), *sql, kind));
    for (table, _, (_, key, properties)) in tables.clone() {
        with_late_rows(&lake, &table, key, properties).await;
    }
    run_spark(&lake, tables.clone().map(|(table, sql, _)| (table, sql)));
    for (table, ..) in tables {
        assert_has(&lake.error(&format!("ALTER TABLE {table} CATCH UP")).await, "at most 1 late row");
        lake.run(&format!("ALTER TABLE {table} CATCH UP ALLOW (loses_values)")).await;
        assert_eq!(lake.rows(&format!("SELECT id, qty FROM {table} WHERE id > 2")).await, "3 30; 5 NULL; 6 60; 9 NULL");
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn expiry_is_told_of_and_an_undo_outlasts_a_compaction() {
    let lake = Lake::new();
    for table in ["expired", "hidden", "undone"] {
        with_late_rows(&lake, table, "", "'format-version' = '2'").await;
    }
    lake.run("CREATE TABLE cents (price BIGINT); INSERT INTO cents VALUES (1999)").await;
    lake.run("ALTER TABLE cents ALTER COLUMN price TYPE DECIMAL(9, 2) USING price / 100.0").await;
    let history = [
        ("expired", COMPACT),
        ("expired", EXPIRE),
        ("hidden", COMPACT),
        ("hidden", "INSERT INTO @ VALUES (7, 'd', 70)"),
        ("hidden", EXPIRE),
        ("undone", COMPACT),
        ("cents", COMPACT),
    ];
    run_spark(&lake, history.map(|(table, sql)| (table.to_owned(), sql)));

    assert_has(&lake.error("ALTER TABLE expired CATCH UP").await, "at most 4 late rows");
    let told = lake.shell().args(["-c", "ALTER TABLE hidden CATCH UP"]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&told.stderr), "Expired snapshots hide the history of default.hidden");

    let expire = "ALTER TABLE undone EXPIRE SNAPSHOTS OLDER THAN now() ALLOW (deletes_files)";
    assert_has(&lake.error(expire).await, "lead to the values of");
    std::fs::write(lake.folder().join("both.sql"), format!("ALTER TABLE undone CATCH UP; {expire}")).unwrap();
    assert!(lake.shell().args(["--apply", "both.sql"]).output().unwrap().status.success());
    lake.run("ALTER TABLE undone DROP COLUMN qty, RESTORE COLUMN qty").await;
    assert_eq!(lake.rows("SELECT qty FROM undone WHERE id IN (1, 3)").await, "10; 30");

    let undo = "ALTER TABLE cents DROP COLUMN price, RESTORE COLUMN price";
    assert_has(&lake.error(undo).await, "It would be NULL in 1 row");
    lake.run(&format!("{undo}, FILL COLUMN price USING price * 100")).await;
    assert_eq!(lake.rows("SELECT * FROM cents").await, "1999");
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn imported_and_staged_files_get_their_values() {
    let lake = Lake::new();
    let folder = |name: &str| lake.folder().join(name).display().to_string();
    let import = |name: &str, values: &str| {
        let columns = format!("SELECT * FROM VALUES {values} AS s(id, amount)");
        [
            format!("INSERT OVERWRITE DIRECTORY '{}' USING parquet {columns}", folder(name)),
            format!("CALL system.add_files('default.t', '`parquet`.`{}`')", folder(name)),
        ]
    };
    let run = |statements: &[String]| assert!(spark(lake.folder(), statements).iter().all(|answer| answer.is_array()));
    lake.run("CREATE TABLE t (id INT, amount DOUBLE) TBLPROPERTIES ('write.wap.enabled' = 'true')").await;
    let stage = ["SET spark.wap.id = w", "INSERT INTO default.t VALUES (2, 2.5)"].map(String::from);
    run(&[import("before", "(1, 1.5D)"), stage].concat());

    let convert = "ALTER TABLE t ALTER COLUMN amount TYPE INT USING amount * 100";
    assert_has(&lake.rows(convert).await, "leaves out 1 staged snapshot");
    let publish = "CALL system.publish_changes('default.t', 'w')".to_owned();
    run(&[&import("after", "(3, 900)")[..], &[publish]].concat());
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 150; 2 NULL; 3 900");
    lake.run("ALTER TABLE t CATCH UP").await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 150; 2 250; 3 900");
    let first = lake.rows("SELECT snapshot_id FROM \"t$snapshots\" ORDER BY committed_at LIMIT 1").await;
    assert_eq!(lake.rows(&format!("SELECT * FROM t VERSION AS OF {first}")).await, "1 1.5");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Spark"]
async fn matching_spills_under_a_limit_on_memory() {
    let lake = Lake::after("CREATE TABLE t (id BIGINT, qty STRING); INSERT INTO t VALUES (0, '0')").await;
    let late = "INSERT INTO t SELECT value, CAST(value AS STRING) AS qty FROM generate_series(1, 300000)";
    insert_late(lake.shared_session().await, late, "ALTER TABLE t ALTER COLUMN qty TYPE INT USING qty").await.unwrap();
    run_spark(&lake, [("t".to_owned(), COMPACT)]);
    // The digests and positions of both sides take 14 MB.
    let done = lake.shell().args(["-m", "6m", "-c", "ALTER TABLE t CATCH UP"]).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    assert_eq!(lake.rows("SELECT count(*) FROM t WHERE id = qty").await, "300001");
}

#[test]
#[ignore = "needs Spark"]
fn no_random_history_loses_a_value_uncounted() {
    let totals = run_histories("late_rows.py", 0..24);
    assert!(
        totals["seeds"].as_u64() < Some(10) || totals["recovered"].as_u64() > Some(0),
        "the histories are too mild"
    );
}

#[test]
#[ignore = "needs Spark and a REST server"]
fn a_stream_and_a_compaction_lose_no_value() {
    let printed = python("streaming.py", [SHELL, &variable("EVOLVE_TEST_REST")]);
    println!("{printed}");
    assert_eq!(printed.matches("none lost").count(), 2);
}
