//! No plan and no row depends on the order of a list whose order the specification leaves open.

use apache_avro::Codec;
use apache_avro::types::Value as Avro;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::Value;

use super::forge::{Forge, reencode};
use crate::lake::Lake;
use crate::support::{cells, seeds};

const MAPPING: &str = "schema.name-mapping.default";

/// Leaves several schemas, specs, orders and snapshots that differ only in age.
const HISTORY: &str = r#"
    CREATE TABLE t (id INT NOT NULL, k STRING NOT NULL, s STRUCT<x INT, y FLOAT>, PRIMARY KEY (id, k))
    PARTITIONED BY (bucket(2, id) AS first, k) SORTED BY (id) TBLPROPERTIES ('schema.name-mapping.default' =
      '[{"field-id": 1, "names": ["id", "key"]}, {"field-id": 2, "names": ["k"]}]');
    ALTER TABLE t ADD COLUMN n INT, ADD COLUMN note STRING;
    INSERT INTO t VALUES (1, 'a', {x: 1, y: 0.5}, 1, 'old');
    ALTER TABLE t ALTER COLUMN n TYPE BIGINT, ALTER COLUMN s.y TYPE DOUBLE, DROP COLUMN note, DROP PARTITION FIELD first;
    ALTER TABLE t ADD COLUMN note STRING, ADD PARTITION FIELD bucket(2, id) AS second, WRITE ORDERED BY (k);
    INSERT INTO t VALUES (2, 'b', {x: 2, y: 0.1}, 5000000000, 'new');
    ALTER TABLE t RENAME COLUMN s.x TO z, DROP PARTITION FIELD second, WRITE ORDERED BY (k DESC);
    ALTER TABLE t DROP COLUMN n, DROP COLUMN note, DROP COLUMN s;
    INSERT INTO t VALUES (3, 'a'), (5, 'b')"#;

const STATEMENTS: [&str; 13] = [
    "SHOW CREATE TABLE t",
    "SELECT table_version('t')",
    r#"SELECT * FROM "t$snapshots""#,
    r#"SELECT * FROM "t$manifests" ORDER BY path"#,
    "SELECT * FROM schema_history('t')",
    "EXPLAIN MIGRATION VERBOSE ALTER TABLE t EVOLVE TO SCHEMA ID 1",
    "EXPLAIN MIGRATION ALTER TABLE t ADD COLUMN key INT, DROP PARTITION FIELD k",
    "ALTER TABLE t RESTORE COLUMN n, RESTORE COLUMN note, RESTORE COLUMN s",
    "ALTER TABLE t ADD PARTITION FIELD bucket(2, id), WRITE ORDERED BY (k)",
    "SELECT * FROM t ORDER BY id",
    "SELECT id FROM t WHERE n > 1 AND id = 2",
    "INSERT INTO t (id, k) VALUES (4, 'c')",
    "SHOW CREATE TABLE t",
];

fn shuffle(list: &mut Value, rng: &mut StdRng) {
    list.as_array_mut().into_iter().for_each(|items| items.shuffle(rng));
}

fn shuffle_mapping(fields: &mut Value, rng: &mut StdRng) {
    shuffle(fields, rng);
    for field in fields.as_array_mut().into_iter().flatten() {
        shuffle(&mut field["names"], rng);
        field.get_mut("fields").into_iter().for_each(|fields| shuffle_mapping(fields, rng));
    }
}

/// The two logs, and the fields of a schema, spec or order, have an order that means something.
fn shuffle_metadata(metadata: &mut Value, rng: &mut StdRng) {
    for list in ["schemas", "partition-specs", "sort-orders", "snapshots"] {
        assert!(metadata[list].as_array().unwrap().len() > 2, "{list}");
        shuffle(&mut metadata[list], rng);
    }
    for schema in metadata["schemas"].as_array_mut().unwrap() {
        shuffle(&mut schema["identifier-field-ids"], rng);
    }
}

/// The manifests of a list, the entries of a manifest, and the columns in an entry's statistics.
fn shuffle_records(records: &mut [Avro], rng: &mut StdRng) {
    records.shuffle(rng);
    let mut values = records.iter_mut().collect_vec();
    while let Some(value) = values.pop() {
        match value {
            Avro::Record(fields) => {
                let is_ordered = |name: &str| ["partitions", "split_offsets"].contains(&name);
                values.extend(fields.iter_mut().filter(|(name, _)| !is_ordered(name)).map(|(_, value)| value));
            }
            Avro::Union(_, value) => values.push(value),
            Avro::Array(items) => items.shuffle(rng),
            _ => {}
        }
    }
}

async fn answers(lake: &Lake, statements: &[&str]) -> Vec<String> {
    let mut answers = vec![];
    for sql in statements {
        answers.push(cells(&lake.run(sql).await).iter().map(|row| row.join(" ")).join("\n"));
    }
    answers
}

#[tokio::test]
async fn shuffled_lists_give_the_same_plans_and_rows() {
    let lake = Lake::after(HISTORY).await;
    let forge = Forge::new(&lake, "t");
    let (ordered, expected) = (forge.metadata(), answers(&lake, &STATEMENTS).await);
    assert_eq!(
        expected[9],
        "1 a 1 NULL {z: 1, y: 0.5}\n2 b 5000000000 new {z: 2, y: 0.1}\n3 a NULL NULL NULL\n5 b NULL NULL NULL"
    );
    for seed in seeds(0..8) {
        let rng = &mut StdRng::seed_from_u64(seed);
        for file in lake.table_files("t", ".avro") {
            reencode(&file, Codec::Null, |records| shuffle_records(records, rng));
        }
        forge.edit(|metadata| {
            *metadata = ordered.clone();
            shuffle_metadata(metadata, rng);
        });
        assert_eq!(answers(&lake, &STATEMENTS).await, expected, "seed {seed}");

        // The mapping is a property's text, so a dump and a version show its order.
        forge.edit(|metadata| {
            *metadata = ordered.clone();
            let mut mapping = serde_json::from_str(ordered["properties"][MAPPING].as_str().unwrap()).unwrap();
            shuffle_mapping(&mut mapping, rng);
            metadata["properties"][MAPPING] = mapping.to_string().into();
        });
        assert_eq!(answers(&lake, &STATEMENTS[6..11]).await, expected[6..11], "seed {seed}");
    }
}
