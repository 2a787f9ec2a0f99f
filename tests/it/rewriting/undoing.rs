//! The way back through any history of a struct.

use itertools::Itertools;
use rand::prelude::*;

use crate::lake::Lake;
use crate::support::{assert_has, seeds};

#[tokio::test]
async fn each_field_gets_its_own_values_back_whatever_it_was_called() {
    for seed in seeds(0..20) {
        let mut random = StdRng::seed_from_u64(seed);
        let lake = Lake::after("CREATE TABLE t AS SELECT 0 AS id, {a: '10', b: '20'} AS s").await;
        let (mut a, mut b) = ("a".to_owned(), "b".to_owned());
        let mut has_converted_a_field = false;
        for turn in 1..=6 {
            let ty = ["INT", "BIGINT", "STRING"].choose(&mut random).unwrap();
            let step = match random.random_range(0..5) {
                0 | 1 => format!("ALTER COLUMN s TYPE STRUCT<{b} {ty}, {a} {ty}> USING s"),
                2 => format!("ALTER COLUMN s.{a} TYPE {ty} USING s.{a}"),
                3 => format!("RENAME COLUMN s.{} TO f{turn}", std::mem::replace(&mut b, format!("f{turn}"))),
                _ => {
                    std::mem::swap(&mut a, &mut b);
                    format!("RENAME COLUMN s.{a} TO x, RENAME COLUMN s.{b} TO {a}, RENAME COLUMN s.x TO {b}")
                }
            };
            has_converted_a_field |= step.starts_with("ALTER COLUMN s.");
            println!("{seed}: {step}");
            lake.run(&format!("ALTER TABLE t {step}")).await;
            lake.run(&format!("INSERT INTO t SELECT {turn}, {{{a}: '1{turn}', {b}: '2{turn}'}}")).await;
        }
        if let Err(refusal) = lake.try_run("ALTER TABLE t EVOLVE TO SCHEMA ID 0 ALLOW (drop_column)").await {
            // A field that was converted before its struct takes two undos, which one statement cannot always make.
            assert!(has_converted_a_field, "seed {seed}: {refusal}");
            assert_has(&refusal.to_string(), "FILL COLUMN");
            continue;
        }
        let expected = (0..=6).map(|id| format!("{id} 1{id} 2{id}")).join("; ");
        assert_eq!(lake.rows("SELECT id, s.a, s.b FROM t ORDER BY id").await, expected, "seed {seed}");
    }
}
