//! The `CREATE TABLE` of other databases.

use std::process::Command;

use super::Bench;
use crate::support::project;

const POSTGRES: &str = r#"--
-- PostgreSQL database dump
--
\restrict abc
SELECT pg_catalog.set_config('search_path', '', false);
CREATE FUNCTION public.f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN CREATE TABLE t (x int); END; $$;
CREATE TABLE public.t (
    id integer NOT NULL,
    "Note" character varying(20) DEFAULT 'a;b'::character varying COLLATE pg_catalog."C",
    ratio float,
    CONSTRAINT positive CHECK ((id > 0))
);
COMMENT ON COLUMN public.t."Note" IS 'It''s free.';
COPY public.t (id) FROM stdin;
1	it's
\.
ALTER TABLE ONLY public.t
    ADD CONSTRAINT t_pkey PRIMARY KEY (id);
"#;

const MYSQL: &str = r"CREATE TABLE `t` (
  `id` int unsigned NOT NULL AUTO_INCREMENT,
  `state` enum('a','b') CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL COMMENT 'customer\'s',
  `paid` tinyint(1) NOT NULL DEFAULT '0',
  `seen` timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
  `due` datetime(6) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_state` (`state`),
  CONSTRAINT `fk` FOREIGN KEY (`id`) REFERENCES `u` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 COMMENT='Orders'";

const TRINO: &str = "CREATE TABLE lake.shop.t (
   id bigint NOT NULL COMMENT 'key',
   at timestamp(6) with time zone,
   address ROW(city varchar, tags array(varchar)),
   scores map(varchar, real)
)
COMMENT 'Orders'
WITH (
   format = 'PARQUET',
   format_version = 2,
   location = 's3://elsewhere/t',
   max_commit_retry = 9,
   partitioning = ARRAY['day(at)','bucket(id, 8)'],
   sorted_by = ARRAY['id DESC NULLS LAST']
)";

const ATHENA: &str = "CREATE TABLE shop.t (
  id bigint COMMENT 'key',
  at timestamp,
  lines array<struct<sku: string, price: decimal(9, 2)>>)
PARTITIONED BY (day(`at`), bucket(8, `id`))
LOCATION 's3://elsewhere/t'
TBLPROPERTIES (
  'table_type'='iceberg',
  'write_compression'='zstd',
  'vacuum_max_snapshot_age_seconds'='60'
);";

const FLINK: &str = "CREATE TABLE `lake`.`shop`.`t` (
  `id` BIGINT NOT NULL,
  `at` TIMESTAMP(3) WITH LOCAL TIME ZONE,
  `address` ROW<`city` VARCHAR(2147483647) NOT NULL>,
  `now` AS PROCTIME(),
  `offset` BIGINT METADATA VIRTUAL,
  WATERMARK FOR `at` AS `at` - INTERVAL '5' SECOND,
  CONSTRAINT `PK_id` PRIMARY KEY (`id`) NOT ENFORCED
) PARTITIONED BY (`id`)
WITH (
  'connector' = 'kafka',
  'properties.sasl.jaas.config' = 'dummy-secret'
)";

/// Each dialect's DDL, and ours for the same table.
const TABLES: [(&str, &str); 5] = [
    (POSTGRES, r#"(id INT NOT NULL, "Note" STRING COMMENT 'It''s free.', ratio DOUBLE, PRIMARY KEY (id))"#),
    (
        MYSQL,
        "(id BIGINT NOT NULL, state STRING COMMENT 'customer''s', paid INT NOT NULL, seen TIMESTAMPTZ, due TIMESTAMP,
          PRIMARY KEY (id)) COMMENT 'Orders'",
    ),
    (
        TRINO,
        "(id BIGINT NOT NULL COMMENT 'key', at TIMESTAMPTZ, address STRUCT<city STRING, tags ARRAY<STRING>>,
          scores MAP<STRING, FLOAT>) COMMENT 'Orders' PARTITIONED BY (day(at), bucket(8, id)) SORTED BY (id DESC)
         TBLPROPERTIES ('commit.retry.num-retries' = '9')",
    ),
    (
        ATHENA,
        "(id BIGINT COMMENT 'key', at TIMESTAMP, lines ARRAY<STRUCT<sku STRING, price DECIMAL(9, 2)>>)
         PARTITIONED BY (day(at), bucket(8, id))
         TBLPROPERTIES ('write.parquet.compression-codec' = 'zstd', 'history.expire.max-snapshot-age-ms' = '60000')",
    ),
    (
        FLINK,
        "(id BIGINT NOT NULL, at TIMESTAMPTZ, address STRUCT<city STRING NOT NULL>, PRIMARY KEY (id))
         PARTITIONED BY (id)",
    ),
];

#[tokio::test]
async fn each_dialect_creates_its_table_and_a_later_revision_evolves_it() {
    for (ddl, ours) in TABLES {
        let windows = format!("\u{feff}\n{ddl}\n").replace('\n', "\r\n");
        for text in [ddl, &windows] {
            let bench = Bench::new();
            bench.evolve("t", &bench.file("t.sql", text)).await;
            let exact = format!("EXPLAIN MIGRATION ALTER TABLE t EVOLVE TO {ours} DROP OTHER PROPERTIES");
            assert_eq!(bench.steps(&exact).await.unwrap(), [""; 0], "{text}");

            let first_column = text.rfind("CREATE TABLE").and_then(|at| Some(at + text[at..].find('(')? + 1)).unwrap();
            let later = format!("{} due_on date,{}", &text[..first_column], &text[first_column..]);
            assert_eq!(bench.evolve("t", &bench.file("t.sql", later)).await, ["ADD COLUMN due_on DATE FIRST"]);
        }
    }
}

#[tokio::test]
async fn what_an_engine_cannot_print_stays() {
    for (ddl, table) in [
        (
            ATHENA,
            "(id BIGINT NOT NULL COMMENT 'key', at TIMESTAMPTZ, lines ARRAY<STRUCT<sku UUID NOT NULL, price DECIMAL(9, 2)>>)
             PARTITIONED BY (day(at), bucket(8, id)) SORTED BY (id)
             TBLPROPERTIES ('write.parquet.compression-codec' = 'ZSTD', 'history.expire.max-snapshot-age-ms' = '60000')",
        ),
        (FLINK, &TABLES[4].1.replace("BY (id)", "BY (id, day(at))")),
        (TRINO, &TABLES[2].1.replace("id DESC", "bucket(2, id), id DESC").replace("STRING>>", "STRING NOT NULL>>")),
    ] {
        let bench = Bench::new();
        bench.evolve("t", table).await;
        assert_eq!(bench.evolve("t", &bench.file("t.sql", ddl)).await, [""; 0], "{ddl}");
    }
}

#[tokio::test]
async fn a_table_follows_what_trino_printed() {
    let bench = Bench::new();
    let printed =
        |name: &str| format!("SCHEMA OF '{}'", project(&format!("tests/golden/trino-434/{name}.sql")).display());
    bench.evolve("orders", &printed("first")).await;
    let expected = [
        "DROP PARTITION FIELD day(at)",
        "DROP PARTITION FIELD truncate(2, select)",
        "DROP PARTITION FIELD \"order date\"",
        "ALTER COLUMN qty TYPE BIGINT",
        "ADD COLUMN channel STRING",
        "ADD PARTITION FIELD month(at)",
    ];
    assert_eq!(bench.evolve("orders", &printed("second")).await, expected);

    let tables = "CREATE TABLE nested (s STRUCT<a INT>, b INT) PARTITIONED BY (s.a) SORTED BY (s.a);
                  CREATE TABLE v1 (a INT, b INT) PARTITIONED BY (a, b) TBLPROPERTIES ('format-version' = '1');
                  ALTER TABLE v1 DROP PARTITION FIELD a";
    bench.rows(tables).await;
    for table in ["nested", "v1"] {
        assert_eq!(bench.evolve(table, &printed(table)).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_primary_key_makes_its_columns_required() {
    let bench = Bench::new();
    for ddl in ["CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE t (id serial, PRIMARY KEY (id))"] {
        bench.assert_creates(&bench.file("t.sql", ddl), "id INT NOT NULL, PRIMARY KEY (id)").await;
    }
}

#[tokio::test]
async fn a_hive_tables_partition_columns_come_last() {
    let bench = Bench::new();
    let ddl = "CREATE EXTERNAL TABLE `logs`(`line` string) PARTITIONED BY (`day` date)
               ROW FORMAT SERDE 'a.B' STORED AS INPUTFORMAT 'a.C' OUTPUTFORMAT 'a.D'
               LOCATION 's3://elsewhere' TBLPROPERTIES ('transient_lastDdlTime'='1')";
    bench.evolve("t", &bench.file("t.sql", ddl)).await;
    assert_eq!(bench.evolve("t", "(line STRING, day DATE) PARTITIONED BY (day) DROP OTHER PROPERTIES").await, [""; 0]);
}

#[tokio::test]
async fn a_fault_names_the_column_or_the_line() {
    let bench = Bench::new();
    let with = |column: &str| POSTGRES.replace("ratio float", column);
    for (ddl, message) in [
        (
            with("wait interval day to second"),
            "Column wait has the type interval, which no Iceberg type holds. To keep",
        ),
        (with("n numeric"), "Column n has the type numeric without a precision"),
        (with("n numeric(50, 2)[]"), "Column n has more than 38 digits"),
        (with("span tsrange"), "Column span has the type tsrange"),
        (with("id text"), "Column id appears twice"),
        (with("n int NUL"), "line 10"),
        (with(&format!("n int{}", "[]".repeat(20_000))), "more than 100 levels"),
        (with(&format!("n int DEFAULT 1{}", "+1".repeat(20_000))), "the definition of n is too long"),
        (format!("{POSTGRES} ALTER TABLE t DROP COLUMN ratio;"), "Give the table as it is now"),
        (format!("{POSTGRES} CREATE TABLE u (a int);"), "Pick one with NAMED"),
        (MYSQL.replace("`t`", "refused").repeat(2).replace("'CREATE", "';CREATE"), "It defines refused more than once"),
        (with("n\u{a0}int"), "line 10, column 5: this has a no-break space"),
        (format!("{MYSQL} ALTER TABLE t ADD n int"), "expected the end of the statement, found ALTER"),
        (TRINO.replace("day(at)", "day(at"), "'day(at' is not a column"),
        (TRINO.replace("array(", &"array(".repeat(20_000)), "more than 100 levels"),
        (POSTGRES.to_owned() + &"\n".repeat(8 << 20), "more than 8 MiB of statements"),
    ] {
        bench.assert_refuses(&bench.file("t.sql", ddl), message).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_table_follows_what_pg_dump_prints() {
    let (bench, server) = (Bench::new(), std::env::var("EVOLVE_TEST_POSTGRES").unwrap());
    let database = format!("dumped_{}", uuid::Uuid::new_v4().simple());
    let run = |program: &str, database: &str, arguments: &[&str]| {
        let output =
            Command::new(program).arg(format!("--dbname={server}/{database}")).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    run("psql", "postgres", &["-c", &format!("CREATE DATABASE {database}")]);
    let dump_after = |sql: &str| {
        run("psql", &database, &["-c", sql]);
        bench.file("dump.sql", run("pg_dump", &database, &[]))
    };
    let first = dump_after(
        r#"CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE place AS (city text, zip char(5));
           CREATE DOMAIN cents AS bigint CHECK (VALUE >= 0);
           CREATE TABLE customers (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
           CREATE TABLE stamped (at timestamptz NOT NULL DEFAULT now());
           CREATE TABLE t (id serial PRIMARY KEY, customer int REFERENCES customers, "Total $" numeric(9, 2), m mood,
                           home place, paid cents, tags text[], doc jsonb, key uuid UNIQUE, raw bytea,
                           twice int GENERATED ALWAYS AS (customer * 2) STORED) INHERITS (stamped);
           CREATE INDEX ON t USING gin (doc); COMMENT ON COLUMN t.m IS E'it''s\n\\fine';
           INSERT INTO t (tags) VALUES ('{"'';"}')"#,
    );
    let columns = "at TIMESTAMPTZ NOT NULL, id INT NOT NULL, customer INT, \"Total $\" DECIMAL(9, 2), \
                   m STRING COMMENT 'it''s\n\\fine', home STRUCT<city STRING, zip STRING>, paid BIGINT, \
                   tags ARRAY<STRING>, doc STRING, key UUID, raw BINARY, twice INT, PRIMARY KEY (id)";
    bench.assert_creates(&first, columns).await;
    bench.evolve("t", &first).await;
    let second = dump_after("ALTER TABLE t ALTER id TYPE bigint, ADD due date NOT NULL DEFAULT '2025-01-01'");
    assert_eq!(bench.evolve("t", &second).await, ["ALTER COLUMN id TYPE BIGINT", "ADD COLUMN due DATE"]);
}

#[tokio::test]
async fn postgresql_18s_virtual_columns_and_not_null_constraints_count() {
    let bench = Bench::new();
    for script in [
        "CREATE TABLE t (id int, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL, CONSTRAINT nn NOT NULL id);",
        "CREATE TABLE t (id int, twice int, CONSTRAINT nn NOT NULL id);",
        "CREATE TABLE t (NOT NULL id NO INHERIT, id int, twice int GENERATED ALWAYS AS ((id * 2)));",
        "CREATE TABLE t (id int CONSTRAINT nn NOT NULL NO INHERIT, twice int CHECK (twice > 0) NOT ENFORCED);",
        "CREATE TABLE t (id int, twice int); ALTER TABLE ONLY t ADD CONSTRAINT a NOT NULL id;
         ALTER TABLE ONLY t ADD CONSTRAINT b NOT NULL twice NOT VALID;",
    ] {
        for start in ["", "-- PostgreSQL database dump\n"] {
            bench.assert_creates(&bench.file("t.sql", [start, script].concat()), "id INT NOT NULL, twice INT").await;
        }
    }
}

#[tokio::test]
async fn a_hash_comment_tells_mysql_and_a_hash_in_a_string_does_not() {
    let bench = Bench::new();
    for (script, columns) in [
        ("# It's the orders.\nCREATE TABLE t (id int, # the key\n at timestamp);", "id INT, at TIMESTAMPTZ"),
        ("CREATE TABLE t (id int,\n#old int,\n at timestamp);", "id INT, at TIMESTAMPTZ"),
        ("CREATE TABLE t (id int COMMENT 'a # b', at timestamp);", "id INT COMMENT 'a # b', at TIMESTAMP"),
    ] {
        bench.assert_creates(&bench.file("t.sql", script), columns).await;
    }
}
