//! Every kind of statement ends alike: under the same policy, on the table that it was planned for, and with its cause.

use crate::shell::Home;
use crate::support::{assert_has, copy_folder};

fn save(home: &Home, file: &str, sql: &str) {
    home.run(&["-c", sql, "--save-plan", file]).succeeds();
}

#[test]
fn a_saved_purge_is_not_taken_for_done_after_another_rewrite() {
    for extra in ["", ", ADD COLUMN more INT"] {
        let home = Home::new();
        home.csv("CREATE TABLE t (id INT, card STRING, region STRING); INSERT INTO t VALUES (1, '4111', NULL)");
        home.csv("ALTER TABLE t DROP COLUMN card");
        save(&home, "purge.sql", &format!("ALTER TABLE t PURGE COLUMN card{extra}"));
        save(&home, "fill.sql", &format!("ALTER TABLE t FILL COLUMN region USING 'eu'{extra}"));

        home.run(&["--apply", "fill.sql"]).succeeds();
        home.run(&["--apply", "fill.sql"]).ends(0, "Done by an earlier run");
        home.run(&["--apply", "purge.sql"]).ends(1, "its data files");
    }
}

#[test]
fn a_denied_drop_is_refused_on_every_route() {
    let home = Home::new();
    std::fs::create_dir(home.path("m")).unwrap();
    home.write("m/0001_t.sql", "-- migrate:up\nCREATE TABLE t (id INT);\n-- migrate:down\nDROP TABLE t;\n");
    home.csv("MIGRATE UP FROM 'm'");
    home.write("drop.sql", "DROP TABLE t");

    let down = "MIGRATE DOWN FROM 'm' TO '0000' ALLOW (drop_table)";
    for route in [["-c", down], ["-c", "DROP TABLE t"], ["--apply", "drop.sql"]] {
        home.run(&["--deny", "drop_table", route[0], route[1]]).ends(1, "denies drop_table");
    }
    assert_eq!(home.csv("SELECT count(*) AS n FROM t"), "n\n0\n");
}

#[test]
fn a_copy_of_a_warehouse_writes_nothing_into_the_original() {
    let home = Home::new();
    home.csv("CREATE TABLE t (qty STRING); INSERT INTO t VALUES ('1')");
    copy_folder(&home.path("warehouse"), &home.path("copy"));
    let originals = || walkdir::WalkDir::new(home.path("warehouse")).into_iter().count();
    let before = originals();

    for sql in ["INSERT INTO t VALUES ('2')", "ALTER TABLE t ALTER COLUMN qty TYPE INT USING qty"] {
        let refusal = home.run(&["-w", "copy", "-c", sql]).ends(1, "was copied or moved").err;
        let rebase = refusal.split_once("--rebase ").unwrap().1.split_whitespace().next().unwrap();
        home.run(&["-w", "copy", "--rebase", rebase, "-c", sql]).succeeds();
    }
    assert_eq!(originals(), before);
    assert_eq!(home.csv("SELECT * FROM t"), "qty\n1\n");
}

#[test]
fn an_undo_drops_only_the_table_that_its_run_made() {
    let home = Home::new();
    home.write("schema.sql", "CREATE OR EVOLVE TABLE t (id INT)");
    home.run(&["-w", "staging", "--apply", "schema.sql", "--save-undo", "undo.sql"]).succeeds();
    home.run(&["-w", "prod", "--apply", "schema.sql"]).succeeds();
    home.run(&["-w", "other", "-f", "schema.sql"]).succeeds();

    for warehouse in ["prod", "other"] {
        home.run(&["-w", warehouse, "--apply", "undo.sql"]).ends(1, "is not the table that this run created");
        home.run(&["-w", warehouse, "-c", "SELECT * FROM t"]).succeeds();
    }
    home.run(&["-w", "staging", "--apply", "undo.sql"]).succeeds();
    home.run(&["-w", "staging", "-c", "SELECT * FROM t"]).ends(1, "does not exist");
}

#[test]
fn an_undo_without_a_mark_drops_tables_only_in_its_own_catalog() {
    let home = Home::new();
    home.csv("CREATE TABLE t (id INT)");
    let undo = |catalog: &str| {
        let text = format!(
            "-- datafusion-evolve plan, format 1.\n-- An undo, for the catalog {catalog}. Run it with --apply.\n\n\
             DROP TABLE IF EXISTS default.t EXPECT EMPTY;\n\n-- End of the plan.\n"
        );
        home.write("undo.sql", text);
        home.run(&["--apply", "undo.sql"])
    };
    undo("staging").ends(1, "undoes a run on the catalog staging");
    undo("iceberg").ends(0, "1 table changed");
}

#[test]
fn a_bad_row_is_reported_though_the_next_statement_fails_for_it() {
    let home = Home::new();
    home.csv("CREATE TABLE t (qty STRING); INSERT INTO t VALUES ('n/a')");
    home.write(
        "both.sql",
        "ALTER TABLE t ALTER COLUMN qty TYPE INT USING CAST(qty AS INT); ALTER TABLE t ADD COLUMN twice INT USING qty * 2",
    );
    home.run(&["--apply", "both.sql"]).ends(1, "qty = 'n/a'");
}

#[test]
fn a_stale_plan_says_what_has_changed() {
    let home = Home::new();
    home.csv("CREATE TABLE t (id INT, note STRING)");
    save(&home, "plan.sql", "ALTER TABLE t ADD COLUMN qty INT");
    home.csv("ALTER TABLE t RENAME COLUMN note TO remark; ALTER TABLE t SET TBLPROPERTIES ('owner' = 'sales')");
    home.run(&["--apply", "plan.sql"]).ends(1, "Changed since: rename_column note, the property owner.");
}

#[test]
fn a_schema_folder_cannot_state_a_view() {
    let home = Home::new();
    std::fs::create_dir(home.path("schema")).unwrap();
    home.write("schema/a.sql", "CREATE OR EVOLVE TABLE t (id INT)");
    home.write("schema/b.sql", "CREATE OR REPLACE VIEW v AS SELECT id FROM t");
    for flags in [&["-f"][..], &["--check", "-f"], &["--apply"]] {
        let refusal = home.run(&[flags, &["schema"]].concat()).ends(1, "b.sql:1").err;
        assert_has(&refusal, "only Spark or Trino can create, replace or drop one");
    }
    home.run(&["-c", "SELECT * FROM t"]).ends(1, "does not exist");
}
