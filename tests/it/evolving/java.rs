//! Iceberg's Java library, through Spark, judges the tables that we evolve.

use datafusion_evolve::Hazard::{BreaksReaders, DropColumn};
use itertools::Itertools;
use serde_json::{Value, json};

use super::random::Random;
use crate::shell::Home;
use crate::support::{SparkSamples, rows, sample, session_in, spark};

/// How the expected rows spell a timestamp.
const MICROS: &str = r#""yyyy-MM-dd'T'HH:mm:ss.SSSSSS""#;

/// Each sample table, its change, and a query that gives its old rows back under their old names.
const CHANGES: [(&str, &str, &str); 7] = [
    (
        "evolved",
        "EVOLVE TO (id BIGINT NOT NULL, customer STRING RENAMED FROM full_name, quantity BIGINT,
           address STRUCT<city STRING, postcode STRING, country STRING, street STRING>, note STRING, email STRING)
         PARTITIONED BY (bucket(8, id)) SORTED BY (id) TBLPROPERTIES ('owner' = 'sales')",
        "id, customer AS full_name, quantity,
         if(address IS NULL, NULL, struct(address.city, address.postcode, address.country)) AS address, note",
    ),
    (
        "orders_v1",
        "EVOLVE TO (placed TIMESTAMPTZ RENAMED FROM ts, id BIGINT NOT NULL, customer STRING COMMENT 'who',
           amount DECIMAL(20, 2)) PARTITIONED BY (month(placed), bucket(4, id), truncate(1, customer))",
        "id, customer, amount, date_format(placed, MICROS || 'xxx') AS ts",
    ),
    (
        "orders_v2",
        "EVOLVE TO (number BIGINT NOT NULL RENAMED FROM id, region STRING NOT NULL, qty BIGINT, amount DECIMAL(9, 2),
           ts TIMESTAMPTZ, channel STRING NOT NULL DEFAULT 'shop', PRIMARY KEY (number, region))
         PARTITIONED BY (region AS area, day(ts)) SORTED BY (bucket(2, number) DESC) TBLPROPERTIES ('format-version' = '3')",
        "number AS id, region, qty, amount, date_format(if(channel = 'shop', ts, NULL), MICROS || 'xxx') AS ts",
    ),
    (
        "events_v3",
        "EVOLVE TO (id BIGINT NOT NULL, origin STRING DEFAULT 'api' RENAMED FROM source, kind STRING, at TIMESTAMP)
         PARTITIONED BY (kind)",
        "id, kind, date_format(at, MICROS) AS at, origin AS source",
    ),
    (
        "nested",
        "EVOLVE TO (id BIGINT NOT NULL, address STRUCT<city STRING, geo STRUCT<lat DOUBLE, lon DOUBLE>>,
           items ARRAY<STRUCT<qty BIGINT, code STRING RENAMED FROM sku, price DECIMAL(9, 2)>>,
           attrs MAP<STRING, STRUCT<val STRING, score BIGINT>>) PARTITIONED BY (address.city)",
        "id, address, transform(items, i -> if(i IS NULL, NULL, struct(i.code AS sku, i.qty))) AS items, attrs",
    ),
    ("gz", "EVOLVE TO (label STRING RENAMED FROM name, id BIGINT NOT NULL) SORTED BY (label)", "id, label AS name"),
    ("imported", "RENAME COLUMN id TO number, ADD COLUMN extra INT", "number AS id, name, address"),
];

#[tokio::test]
#[ignore = "needs ../shared and Spark"]
async fn java_reads_and_further_evolves_every_sample_table() {
    let warehouse = SparkSamples::link();
    let session = session_in(warehouse.path());
    let mut statements = vec![];
    for (table, change, old_columns) in CHANGES {
        assert!(!rows(&session, &format!("ALTER TABLE db.{table} {change}")).await.is_empty());
        statements.extend([
            format!("SELECT {old_columns} FROM db.{table} ORDER BY 1").replace("MICROS", MICROS),
            format!("ALTER TABLE db.{table} ADD COLUMN from_java int"),
            format!("ALTER TABLE db.{table} ADD PARTITION FIELD bucket(3, from_java)"),
            format!("ALTER TABLE db.{table} WRITE ORDERED BY from_java"),
            format!("ALTER TABLE db.{table} SET TBLPROPERTIES ('by' = 'java')"),
            format!("INSERT INTO db.{table} SELECT * FROM db.{table}"),
        ]);
    }
    let answers = spark(warehouse.path(), &statements);
    for ((table, ..), answers) in CHANGES.iter().zip_eq(answers.chunks(6)) {
        let expected = std::fs::read_to_string(sample(&format!("spark/expected/{table}.jsonl"))).unwrap();
        let expected: Vec<Value> = expected.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(answers[0], json!(expected), "{table}");
        assert!(answers.iter().all(Value::is_array), "{table}: {answers:?}");
        let count = rows(&session, &format!("SELECT count(*) FROM db.{table} WHERE from_java IS NULL")).await;
        assert_eq!(count, [(2 * expected.len()).to_string()], "{table}");
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn java_loads_random_tables_after_random_evolutions() {
    let folder = tempfile::TempDir::new().unwrap();
    let session = session_in(folder.path());
    let mut statements = vec![];
    for seed in 0..40 {
        let (mut random, name) = (Random::new(seed), format!("t{seed}"));
        session.evolve(&name, &(&random.table()).into()).await.unwrap();
        for _ in 0..4 {
            let target = random.change(&session.definition(&name).await.unwrap());
            session.evolve(&name, &target.allow(DropColumn, []).allow(BreaksReaders, [])).await.unwrap();
        }
        statements.push(format!("ALTER TABLE default.{name} ADD COLUMN from_java int"));
    }
    let failures = statements.iter().zip(spark(folder.path(), &statements)).filter(|(_, answer)| !answer.is_array());
    assert_eq!(failures.collect_vec(), []);
}

#[test]
#[ignore = "needs ../shared and Spark"]
fn the_shell_evolves_a_sample_in_one_commit_and_spark_reads_the_same_rows() {
    let evolve = "ALTER TABLE db.evolved EVOLVE TO (
          id BIGINT NOT NULL, customer STRING RENAMED FROM full_name, quantity BIGINT,
          address STRUCT<city STRING, postcode STRING, country STRING, street STRING>, email STRING
        ) PARTITIONED BY (bucket(8, id)) SORTED BY (id) TBLPROPERTIES ('owner' = 'sales') ALLOW (drop_column(note))";
    let (warehouse, home) = (SparkSamples::link(), Home::new());
    let copy = warehouse.path().canonicalize().unwrap().display().to_string();
    let rebases = ["file:///warehouse", "file:/warehouse"].map(|stored| format!("--rebase={stored}={copy}"));
    let shell =
        |sql: &str| home.run(&["-w", &copy, &rebases[0], &rebases[1], "-q", "--format=json", "-c", sql]).succeeds().out;
    let files = |folder: &str| std::fs::read_dir(warehouse.path().join("db/evolved").join(folder)).unwrap().count();

    let before = (files("metadata"), files("data"));
    assert!(shell(evolve).contains("applied"));
    assert!(!shell(evolve).contains("applied"));
    assert_eq!((files("metadata"), files("data")), (before.0 + 1, before.1));

    shell("INSERT INTO db.evolved (id, customer) VALUES (6, 'eve')");
    let select =
        "SELECT id, customer, quantity, address.postcode AS postcode, email FROM db.evolved WHERE id > 1 ORDER BY id";
    let mut from_spark = spark(warehouse.path(), &[select]).remove(0);
    for row in from_spark.as_array_mut().unwrap() {
        row.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    }
    assert_eq!(from_spark.as_array().unwrap().len(), 5);
    assert_eq!(serde_json::from_str::<Value>(&shell(select)).unwrap(), from_spark);
}
