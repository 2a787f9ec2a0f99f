//! Any history of a struct: conversions of it and of its fields, renames and undos, beside late writers and compactions.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Fields, SchemaRef};
use iceberg::arrow::schema_to_arrow_schema;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::{Value, json};

use crate::lake::{Lake, batch_of};
use crate::reading::forge::Forge;
use crate::support::seeds;

const TYPES: [&str; 3] = ["INT", "BIGINT", "STRING"];

/// A schema that the table has had. In the row `n`, the field `o.s.{a}` has 100 + n, and `o.s.{b}` has 200 + n.
#[derive(Clone)]
struct Version {
    id: Value,
    schema: SchemaRef,
    a: String,
    b: String,
}

impl Version {
    fn current(forge: &Forge, a: &str, b: &str) -> Self {
        let stored = forge.current_schema();
        let schema = Arc::new(schema_to_arrow_schema(&serde_json::from_value(stored.clone()).unwrap()).unwrap());
        Self { id: stored["schema-id"].clone(), schema, a: a.into(), b: b.into() }
    }

    fn fields(&self) -> &Fields {
        fn below(ty: &DataType) -> &Fields {
            let DataType::Struct(fields) = ty else { panic!("{ty} is no struct") };
            fields
        }
        below(below(self.schema.field(1).data_type())[0].data_type())
    }

    fn row(&self, n: u32) -> Value {
        let value = |name: &str, number: u32| match self.fields().find(name).unwrap().1.data_type() {
            DataType::Utf8 => json!(number.to_string()),
            _ => json!(number),
        };
        let mut s = json!({&self.a: value(&self.a, 100 + n), &self.b: value(&self.b, 200 + n)});
        if self.fields().find("spare").is_some() {
            s["spare"] = value("spare", n);
        }
        json!({"id": n, "o": {"s": s}})
    }
}

/// Java reads a struct as NULL if a file has none of its fields. Here every field that a late file has, has a value.
fn as_in_java(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.values_mut().for_each(as_in_java);
        if fields.values().all(Value::is_null) {
            *value = Value::Null;
        }
    }
}

/// Some change to the table, and the names that the two fields have after it.
fn change(versions: &[Version], turn: u32, random: &mut StdRng) -> (String, [String; 2]) {
    let now = versions.last().unwrap();
    let Version { a, b, .. } = now;
    let ty = TYPES.choose(random).unwrap();
    let fields = now.fields().iter().rev().map(|field| format!("{} {ty}", field.name())).join(", ");
    let convert = |name| format!("ALTER COLUMN o.s.{name} TYPE {ty} USING o.s.{name}");
    let same = [a.clone(), b.clone()];
    match random.random_range(0..12) {
        0 => (format!("ALTER COLUMN o TYPE STRUCT<s STRUCT<{fields}>> USING o"), same),
        1 | 2 => (format!("ALTER COLUMN o.s TYPE STRUCT<{fields}> USING o.s"), same),
        3 => (convert(a), same),
        4 => (format!("{}, {}", convert(a), convert(b)), same),
        5 => (format!("RENAME COLUMN o.s.{b} TO f{turn}"), [a.clone(), format!("f{turn}")]),
        6 => {
            let swap = format!("RENAME COLUMN o.s.{a} TO x, RENAME COLUMN o.s.{b} TO {a}, RENAME COLUMN o.s.x TO {b}");
            (swap, [b.clone(), a.clone()])
        }
        7 if now.fields().find("spare").is_some() => ("DROP COLUMN o.s.spare".into(), same),
        7 => ("ADD COLUMN o.s.spare INT".into(), same),
        _ => {
            let Version { id, a, b, .. } = versions.choose(random).unwrap();
            (format!("EVOLVE TO SCHEMA ID {id}"), [a.clone(), b.clone()])
        }
    }
}

#[tokio::test]
async fn each_field_keeps_its_own_values_whatever_it_was_called_and_whoever_wrote_it() {
    for seed in seeds(0..20) {
        let mut random = StdRng::seed_from_u64(seed);
        let lake = Lake::after("CREATE TABLE t AS SELECT 0 AS id, {s: {a: '100', b: '200'}} AS o").await;
        let forge = Forge::new(&lake, "t");
        let mut versions = vec![Version::current(&forge, "a", "b")];
        let turns = 10;
        for turn in 1..=turns {
            let (step, [a, b]) = change(&versions, turn, &mut random);
            println!("{seed}: {step}");
            lake.run(&format!("ALTER TABLE t {step} ALLOW (drop_column, likely_restore)")).await;
            let now = Version::current(&forge, &a, &b);
            versions.push(now.clone());
            let writer = if random.random() { &now } else { versions.choose(&mut random).unwrap() };
            let is_compacted = random.random_ratio(1, 3);
            println!("{seed}: schema {} writes row {turn}. Compacted: {is_compacted}", writer.id);
            forge.append(&batch_of(writer.schema.clone(), &[writer.row(turn)])).await;
            if is_compacted {
                let mut rows = lake.json("SELECT * FROM t").await;
                if random.random_ratio(2, 3) {
                    rows.iter_mut().for_each(as_in_java);
                }
                forge.compact(&batch_of(now.schema, &rows)).await;
            }
        }
        lake.run("ALTER TABLE t CATCH UP").await;
        let expected = (0..=turns).map(|n| format!("{n} {} {}", 100 + n, 200 + n)).sorted().join("; ");
        let Version { a, b, .. } = versions.last().unwrap();
        assert_eq!(lake.rows(&format!("SELECT id, o.s.{a}, o.s.{b} FROM t")).await, expected, "seed {seed}");
        lake.run("ALTER TABLE t EVOLVE TO SCHEMA ID 0 ALLOW (drop_column)").await;
        assert_eq!(lake.rows("SELECT id, o.s.a, o.s.b FROM t").await, expected, "seed {seed}, undone");
    }
}
