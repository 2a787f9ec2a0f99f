//! What is rendered parses back to what it was.

use datafusion_evolve::{Hazard, Statement, Step, Target};
use proptest::prelude::*;

use super::arbitrary::{self, check};

#[test]
fn rendered_steps_parse_to_the_same_steps() {
    check(1500, (arbitrary::name(), arbitrary::steps()), |(table, steps)| {
        let sql = Step::to_sql(&table.to_string(), &steps);
        assert_eq!(Step::parse(&sql).unwrap(), steps, "{sql}");
        assert_eq!(Step::parse(&sql.replace('\n', "\r\n")).unwrap(), steps, "{sql}");
    });
}

#[test]
fn a_rendered_target_parses_to_the_same_target() {
    check(300, (arbitrary::target(), any::<[bool; 2]>(), arbitrary::name()), |(target, [keep, drop], name)| {
        let target = target.keep_other_columns(keep).drop_other_properties(drop).rename("old", name.clone());
        let target = target.allow(Hazard::DropColumn, [name.as_str().into()]).expect_version(name.as_str());
        let sql = target.to_sql("t");
        assert_eq!(Target::parse(&sql).unwrap(), target, "{sql}");
    });
}

#[test]
fn a_statement_that_is_cut_or_spliced_never_panics() {
    check(1000, (arbitrary::steps(), any::<prop::sample::Index>(), arbitrary::text()), |(steps, place, text)| {
        let sql = Step::to_sql("t", &steps);
        let (head, tail) = sql.split_at(sql.floor_char_boundary(place.index(sql.len())));
        for damaged in [head.to_owned(), format!("{head}{text}{tail}")] {
            let _ = Step::parse(&damaged);
            for statement in Statement::split(&damaged).unwrap_or_default() {
                assert!(damaged.contains(statement.text()));
            }
        }
    });
}

#[test]
fn a_target_is_laid_out_with_a_column_on_each_line() {
    let sql = "\
CREATE OR EVOLVE TABLE shop.orders (
  id BIGINT NOT NULL,
  \"Unit Price\" DECIMAL(12, 2) DEFAULT 0.00 COMMENT 'it''s net' RENAMED FROM price,
  point STRUCT<x INT, y INT>,
  lines ARRAY<STRUCT<
    sku STRING NOT NULL COMMENT 'stock keeping unit',
    quantity INT RESTORED
  > NOT NULL>,
  PRIMARY KEY (id)
)
PARTITIONED BY (id, bucket(16, id) AS shard)
SORTED BY ()
TBLPROPERTIES (
  'format-version' = '3',
  'note' = U&'two\\000Alines'
)";
    assert_eq!(Target::parse(sql).unwrap().to_sql("shop.orders"), sql);
}
