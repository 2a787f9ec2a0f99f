//! `EXPLAIN MIGRATION .. INTO`.

use datafusion::prelude::SQLOptions;
use datafusion_evolve::{Definition, Error, FileAccess, Migration, Step, Target};

use super::{Repo, assert_has, session_in};

async fn with_table() -> Repo {
    let repo = Repo::new();
    repo.run("CREATE TABLE t (a INT, b STRING); INSERT INTO t VALUES (1, NULL)").await;
    repo
}

const ADD: &str = "EXPLAIN MIGRATION ALTER TABLE t ADD COLUMN c INT";

#[tokio::test]
async fn a_file_is_numbered_named_and_changes_no_table() {
    let repo = with_table().await;
    assert_eq!(repo.pick(&["file"], &format!("{ADD} INTO 'm/' DESCRIPTION 'Add ../C!'")).await, ["m/0001_add_c.sql"]);
    assert_eq!(repo.run("SELECT * FROM t").await, ["1|NULL"]);
    repo.run("EXPLAIN MIGRATION CREATE TABLE u (a INT) INTO 'm/' VERSION '0040'").await;
    repo.run("EXPLAIN MIGRATION CREATE TABLE default.v (a INT) INTO 'm/next.sql'").await;
    repo.run("EXPLAIN MIGRATION CREATE TABLE w (a INT) INTO 'm/0050_w.sql'").await;
    assert_eq!(repo.names(), ["0001_add_c.sql", "0040_create_u.sql", "0050_w.sql", "next.sql"]);
    assert_has(&repo.read("next.sql"), "-- migrate:down\nDROP TABLE default.v;\n");
    let shown = repo.pick(&["version", "description"], "SHOW MIGRATIONS FROM 'm/'").await;
    assert_eq!(shown, ["0001|Add ../C!", "0040|create u", "0041|create default.v", "0050|create w"]);
}

#[tokio::test]
async fn no_steps_a_dry_run_and_a_read_only_session_write_no_file() {
    let repo = with_table().await;
    assert!(repo.run("EXPLAIN MIGRATION ALTER TABLE t EVOLVE TO (a INT, b STRING) INTO 'm/'").await.is_empty());
    let into = format!("{ADD} INTO 'm/'");
    let dry = repo.dry_run();
    assert_eq!(repo.run_in(&dry, &into, &["op", "file"]).await.unwrap(), ["add_column|NULL"]);
    let read_only =
        session_in(&repo.root, "default").with_options(SQLOptions::new().with_allow_ddl(false).with_allow_dml(false));
    repo.run_in(&read_only, ADD, &[]).await.unwrap();
    repo.run_in(&read_only, &into, &[]).await.unwrap_err();
    assert!(repo.names().is_empty());

    repo.run(&into).await;
    repo.run_in(&read_only, "EXPLAIN MIGRATION MIGRATE UP FROM 'm/'", &[]).await.unwrap();
    repo.run_in(&read_only, "MIGRATE UP FROM 'm/'", &[]).await.unwrap_err();
    assert_eq!(repo.statuses().await, ["pending"]);
}

#[tokio::test]
async fn a_file_is_replaced_only_when_told_and_never_repeated() {
    let repo = with_table().await;
    repo.run(&format!("{ADD} INTO 'm/' DESCRIPTION 'first'")).await;
    let other = "EXPLAIN MIGRATION ALTER TABLE default.t ADD COLUMN d INT INTO";
    assert_has(&repo.error(&format!("{other} 'm/'")).await, "0001_first.sql is pending for default.t");
    assert_has(&repo.error(&format!("{other} 'm/0001_first.sql'")).await, "exists already. OVERWRITE replaces it.");
    assert_has(&repo.error(&format!("{other} 'm/' VERSION '0001'")).await, "exists already. OVERWRITE replaces it.");
    assert_has(&repo.error(&format!("{other} 'm/0001_b.sql' OVERWRITE")).await, "0001_first.sql has version 0001");
    assert_has(&repo.error(&format!("{other} 'm/0002_b.sql' VERSION '0003'")).await, "name says 0002");
    assert_has(&repo.error(&format!("{other} 'm/' VERSION '0000'")).await, "Versions start at 0001");
    let another_table = "EXPLAIN MIGRATION CREATE TABLE u (a INT) INTO 'm/' VERSION '0001' OVERWRITE";
    assert_has(&repo.error(another_table).await, "0001_first.sql has version 0001");
    assert_has(&repo.read("0001_first.sql"), "ADD COLUMN c INT");

    repo.run(&format!("{other} 'm/' VERSION '0001' OVERWRITE")).await;
    assert_eq!(repo.names(), ["0001_first.sql"]);
    assert_has(&repo.read("0001_first.sql"), "ADD COLUMN d INT");
}

#[tokio::test]
async fn a_new_version_lies_above_all_that_the_table_has_had() {
    let repo = with_table().await;
    repo.run(&format!("{ADD} INTO 'm/x.sql' VERSION '0005'; MIGRATE UP FROM 'm/'")).await;
    std::fs::remove_file(repo.path("x.sql")).unwrap();
    let change = "EXPLAIN MIGRATION ALTER TABLE t DROP COLUMN c INTO 'm/'";
    assert_has(&repo.error(&format!("{change} VERSION '0005'")).await, "has had migration 0005");
    assert_eq!(repo.pick(&["file"], change).await, ["m/0006_evolve_t.sql"]);
}

#[tokio::test]
async fn an_up_that_cannot_run_raises_until_its_author_finishes_it() {
    for (change, why) in [
        ("EVOLVE TO (a INT)", "ALLOW (drop_column(b))"),
        ("ALTER COLUMN b SET NOT NULL", "set_nullability b"),
        ("ALTER COLUMN a TYPE STRING", "type_change a"),
    ] {
        let repo = with_table().await;
        repo.run(&format!("EXPLAIN MIGRATION ALTER TABLE t {change} INTO 'm/x.sql'")).await;
        assert_has(&repo.read("x.sql"), "-- migrate:up\nRAISE '");
        assert_eq!(repo.run("SHOW MIGRATIONS FROM 'm/'").await, ["0001|evolve t|default.t|pending"]);
        let error = repo.error("MIGRATE UP FROM 'm/'").await;
        assert_has(&error, "x.sql, line 5, raises: ");
        assert_has(&error, why);
    }
}

#[tokio::test]
async fn a_down_that_cannot_run_raises_until_its_author_finishes_it() {
    let repo = with_table().await;
    repo.migrate("ALTER TABLE t EVOLVE TO (a BIGINT, b STRING, c INT) TBLPROPERTIES ('format-version' = '3')").await;
    let text = repo.read("0001_evolve_t.sql");
    let (up, down) = text.split_once("RAISE").unwrap();
    assert_eq!(
        down,
        " 'upgrade_format format-version cannot be undone. type_change a cannot be undone.';\n\
         -- ALTER TABLE t\n\
         --   DROP COLUMN c,\n\
         --   ALTER COLUMN a TYPE INT,\n\
         --   SET TBLPROPERTIES ('format-version' = '2');\n"
    );
    let go_down = "MIGRATE DOWN FROM 'm/' TO '0000' ALLOW (drop_column)";
    assert_has(&repo.error(go_down).await, "raises: upgrade_format format-version cannot be undone.");
    repo.write("0001_evolve_t.sql", format!("{up}ALTER TABLE t DROP COLUMN c;"));
    repo.run(go_down).await;
    assert_eq!(repo.run("SELECT * FROM t").await, ["1|NULL"]);
}

#[tokio::test]
async fn an_up_keeps_what_its_author_allowed_and_a_down_says_what_it_needs() {
    let repo = with_table().await;
    repo.migrate("ALTER TABLE t ADD COLUMN p INT, ADD PARTITION FIELD p").await;
    assert_has(&repo.read("0001_evolve_t.sql"), "-- migrate:down\n-- MIGRATE DOWN must allow breaks_readers.\nALTER");
    repo.run("INSERT INTO t VALUES (2, 'x', 7)").await;
    repo.migrate("ALTER TABLE t EVOLVE TO (a INT, b STRING) PARTITIONED BY () ALLOW (drop_column, breaks_readers(p))")
        .await;
    assert_has(&repo.read("0002_evolve_t.sql"), "  DROP COLUMN p\nALLOW (breaks_readers(p));\n");

    assert_has(&repo.error("MIGRATE DOWN FROM 'm/' TO '0000' ALLOW (drop_column)").await, "ALLOW (breaks_readers(p))");
    assert_eq!(repo.statuses().await, ["applied"; 2]);
    repo.run("MIGRATE DOWN FROM 'm/' TO '0001'").await;
    assert_eq!(repo.run("SELECT * FROM t ORDER BY a").await, ["1|NULL|NULL", "2|x|7"]);
    repo.run("MIGRATE DOWN FROM 'm/' TO '0000' ALLOW (drop_column, breaks_readers)").await;
    assert_eq!(repo.run("SELECT * FROM t ORDER BY a").await, ["1|NULL", "2|x"]);
}

#[tokio::test]
async fn rust_writes_a_migration_from_steps() {
    let repo = with_table().await;
    let definition = Definition::create(&Target::parse("a INT, b STRING").unwrap()).unwrap();
    let plan = definition.plan(&Step::parse("DROP COLUMN a").unwrap()).unwrap();
    let (files, folder) = (FileAccess::default(), repo.path("").display().to_string());
    let written = Migration::from_plan("0001", "drop a", "t", &plan).unwrap().write(&files, &folder).await.unwrap();
    assert_eq!(written, format!("{folder}0001_drop_a.sql"));
    let rival = Migration::new("0001", "drop b", "t", [Step::DeleteColumn("b".into())]).unwrap();
    assert!(matches!(rival.write(&files, &folder).await, Err(Error::AlreadyExists(_))));
    assert_eq!(repo.names(), ["0001_drop_a.sql"]);

    assert_eq!(repo.run("MIGRATE UP FROM 'm/'; SELECT * FROM t").await, ["NULL"]);
    assert_eq!(repo.run("MIGRATE DOWN FROM 'm/' TO '0000'; SELECT * FROM t").await, ["1|NULL"]);
    for (version, table) in [("7", "t"), ("+007", "t"), ("0007", "t; DROP TABLE u")] {
        Migration::new(version, "", table, [Step::DeleteColumn("b".into())]).unwrap_err();
    }
}
