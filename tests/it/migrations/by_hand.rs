//! Files that people write, edit and save.

use super::{Repo, assert_has};

#[tokio::test]
async fn a_file_may_hold_several_statements_or_a_target() {
    let repo = Repo::new();
    repo.write("README.md", "Not SQL.");
    repo.write("._0001_orders.sql", [0xff, 0]);
    repo.write(
        "0001-orders.SQL",
        "--migrate:up\ncreate table T (a int, b int) using iceberg;\nalter table t write ordered by a\n\
         -- Migrate: Down\ndrop table if exists t",
    );
    repo.add(
        "0002_two.sql",
        "ALTER TABLE t ADD COLUMN c INT COMMENT '\n-- migrate:down\n'; ALTER TABLE t RENAME COLUMN c TO d",
        "ALTER TABLE t DROP COLUMN d",
    );
    repo.add(
        "0003.sql",
        "CREATE OR EVOLVE TABLE t (a INT, e INT) ALLOW (drop_column)",
        "ALTER TABLE t EVOLVE TO (a INT, b INT RESTORED, d INT RESTORED)",
    );
    repo.run("MIGRATE UP FROM 'm/' TO '0002'; INSERT INTO t VALUES (1, 2, 3); MIGRATE UP FROM 'm/'").await;
    assert_eq!(repo.run("SELECT * FROM t").await, ["1|NULL"]);
    assert_has(&repo.run("SHOW CREATE TABLE t").await[0], "SORTED BY (a)");
    assert_has(&repo.error("MIGRATE DOWN FROM 'm/' TO '0002'").await, "ALLOW (drop_column(e))");
    assert_eq!(repo.run("MIGRATE DOWN FROM 'm/' TO '0002' ALLOW (drop_column); SELECT * FROM t").await, ["1|2|3"]);
    repo.run("MIGRATE DOWN FROM 'm/' TO '0000' ALLOW (drop_column, drop_table)").await;
    assert_eq!(repo.statuses().await, ["pending"; 3]);
}

#[tokio::test]
async fn a_file_adopts_a_table_only_if_it_says_so() {
    let repo = Repo::new();
    repo.run("CREATE TABLE t (a INT)").await;
    repo.add("0001.sql", "CREATE TABLE t (a INT)", "");
    assert_has(&repo.error("MIGRATE UP FROM 'm/'").await, "exists");
    repo.add("0001.sql", "CREATE TABLE IF NOT EXISTS t (a INT)", "");
    repo.add("0002.sql", "CREATE OR EVOLVE TABLE t (a INT)", "");
    repo.run("MIGRATE UP FROM 'm/'").await;
    assert_eq!(repo.statuses().await, ["applied"; 2]);
}

#[tokio::test]
async fn how_a_file_is_saved_or_laid_out_does_not_alter_its_checksum() {
    let repo = Repo::new();
    let clean =
        "-- 0001: café\n-- migrate:up\nCREATE TABLE t (a ARRAY<ARRAY<INT>> COMMENT 'two\nlines');\n-- migrate:down\n";
    repo.write("0001.sql", format!("\u{feff}{}", clean.replace('\n', "\r\n")));
    repo.run("MIGRATE UP FROM 'm/'").await;
    assert_has(&repo.run("SHOW CREATE TABLE t").await[0], "U&'two\\000Alines'");
    for same in [
        clean.to_owned(),
        clean.replace("CREATE TABLE t", "create /* why */ table\n\tdefault.t -- how\n").replace(">>", "> >"),
        clean.replace(");", ") ALLOW (breaks_readers)") + "DROP TABLE t",
    ] {
        repo.write("0001.sql", &same);
        assert_eq!(repo.run("SHOW MIGRATIONS FROM 'm/'").await, ["0001|café|default.t|applied"], "{same}");
    }
    for (old, new) in [("two", "Two"), ("(a ", "(\"A\" "), ("INT", "INT NOT NULL")] {
        repo.write("0001.sql", clean.replace(old, new));
        assert_eq!(repo.statuses().await, ["changed"]);
    }
}

#[tokio::test]
async fn a_file_that_is_no_migration_is_named_with_its_line_before_anything_runs() {
    let add = "ALTER TABLE t ADD COLUMN b INT;";
    let up = |rest: &str| format!("-- migrate:up\n{rest}");
    let cases = [
        (String::new(), "line 1: this is not a migration"),
        (add.into(), "line 1: this is not a migration"),
        (up(""), "line 1: there is no statement under `-- migrate:up`"),
        (format!("\n{add}\n-- migrate:up"), "line 2: this statement stands before"),
        (up(&format!("{add}\n-- migrate:up")), "line 3: `-- migrate:up` is there twice"),
        (up(&format!("{add}\n-- migrate:dwon\nALTER TABLE t DROP COLUMN b")), "line 3: a marker is"),
        (up(&format!("{add}\n-- +migrate Down\nALTER TABLE t DROP COLUMN b")), "line 3: a marker is"),
        (up("ALTER TABLE t ADD COLUMN b INTT"), "line 2, column 28: expected a type, found INTT. Did you mean INT?"),
        (up(&format!("{add}\n-- migrate:down\nDROP TABLE 't")), "line 4, column 12: Unterminated string"),
        (up(&format!("{add}\nINSERT INTO t VALUES (1)")), "line 3: a migration cannot run this statement"),
        (up("MIGRATE UP FROM 'm/'"), "line 2: a migration cannot run this statement"),
        (up("DROP TABLE t"), "line 2: an up cannot drop its table"),
        (up(&format!("{add}\nALTER TABLE u DROP COLUMN a")), "line 3: a file changes one table"),
        (up(&format!("{add}\nALTER TABLE t EVOLVE TO (a INT)")), "line 3: a file makes one commit"),
        (up("ALTER TABLE t EVOLVE TO LIKE u"), "line 2: a migration must mean the same everywhere"),
        (up("CREATE TABLE u AS SELECT 1"), "line 2: a migration must mean the same everywhere"),
        (up("ALTER TABLE t DROP COLUMN a EXPECT VERSION 'x'"), "line 2: EXPECT VERSION holds for one copy"),
        (up(&format!("{add}\n-- migrate:down\nCREATE TABLE t (a INT)")), "line 4: a down cannot create"),
    ];
    let repo = Repo::new();
    repo.add("0001.sql", "CREATE TABLE t (a INT)", "");
    for (text, why) in cases {
        repo.write("0002.sql", text);
        assert_has(&repo.error("MIGRATE UP FROM 'm/'").await, &format!("m/0002.sql, {why}"));
    }
    repo.write("0002.sql", b"-- migrate:up\n-- caf\xe9");
    assert_has(&repo.error("MIGRATE UP FROM 'm/'").await, "m/0002.sql, line 2: the file is not UTF-8");
    std::fs::remove_file(repo.path("0002.sql")).unwrap();
    for (name, why) in [("2_b.sql", "four digits"), ("00002.sql", "four digits"), ("b.sql", "has no version")] {
        repo.write(name, up(add));
        assert_has(&repo.error("MIGRATE UP FROM 'm/'").await, why);
        std::fs::remove_file(repo.path(name)).unwrap();
    }
    assert_eq!(repo.statuses().await, ["pending"]);
}
