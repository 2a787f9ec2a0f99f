//! The extremes of every type, under every transform, are stored exactly and found again, or else refused.
//!
//! A seed picks the transforms' widths, the tables' properties, which values share a file, and whether a value goes
//! in a literal or in Arrow. `SEEDS=0..100` picks the seeds.

mod domain;

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr, col, lit};
use datafusion_evolve::Result;
use futures::{StreamExt, stream};
use itertools::Itertools;
use rand::prelude::*;
use serde_json::json;

use super::engines::assert_answers;
use crate::lake::{Lake, text_rows};
use crate::support::{assert_has, seeds};
use domain::{Domain, domains, literal};

const COMPARISONS: [(Operator, Ordering); 3] =
    [(Operator::Eq, Ordering::Equal), (Operator::Lt, Ordering::Less), (Operator::Gt, Ordering::Greater)];

/// A table `(id, v)`, in which `id` is the value's position in its domain.
struct Table {
    name: String,
    definition: String,
    domain: Arc<Domain>,
    /// The IDs that it holds, ascending.
    ids: Vec<usize>,
}

/// Each type with each of its transforms, and a source of chance.
fn cases(seed: u64) -> impl Iterator<Item = (Arc<Domain>, &'static str, StdRng)> {
    let mut rng = StdRng::seed_from_u64(seed);
    let with_transforms = |domain: Arc<Domain>| {
        ["", "identity"].iter().chain(domain.transforms).map(move |transform| (domain.clone(), *transform))
    };
    let all = domains().into_iter().map(Arc::new).flat_map(with_transforms);
    all.map(move |(domain, transform)| (domain, transform, StdRng::from_rng(&mut rng)))
}

impl Table {
    async fn filled(lake: &Lake, domain: Arc<Domain>, transform: &str, rng: &mut StdRng) -> Self {
        let width = *[1, 2, 10, 256, 1000, 1 << 30].choose(rng).unwrap();
        let layout = match transform {
            "" => "SORTED BY (v)".into(),
            "identity" => "PARTITIONED BY (v)".into(),
            "bucket" | "truncate" => format!("PARTITIONED BY ({transform}({width}, v))"),
            _ => format!("PARTITIONED BY ({transform}(v))"),
        };
        let definition = format!(
            "(id INT, v {}) {layout} TBLPROPERTIES ('format-version' = '{}', 'write.metadata.metrics.default' = '{}')",
            domain.ty,
            if domain.ty.ends_with("_NS") { 3 } else { rng.random_range(1..=3) },
            ["none", "truncate(1)", "truncate(16)", "full"].choose(rng).unwrap()
        );
        let (refused, ids): (Vec<_>, _) =
            (0..domain.values.len()).partition(|id| domain.overflows(&domain.values[*id], transform, width.into()));
        let table = Self { name: format!("t{}", rng.next_u32()), definition, domain, ids };
        lake.run(&format!("CREATE TABLE {} {}", table.name, table.definition)).await;
        for id in refused {
            let refusal = table.insert(lake, &[id], rng.random()).await.expect_err(&table.definition);
            assert_has(&refusal.to_string(), "gives a result that is out of range");
        }
        let mut ids = table.ids.clone();
        ids.shuffle(rng);
        for ids in ids.chunks(rng.random_range(1..=4)) {
            let outcome = table.insert(lake, ids, rng.random()).await;
            outcome.unwrap_or_else(|error| panic!("{}: inserting {ids:?}: {error}", table.definition));
        }
        table
    }

    async fn insert(&self, lake: &Lake, ids: &[usize], as_literals: bool) -> Result<()> {
        let row = |id: &usize| Some(format!("({id}, {})", literal(&self.domain.values[*id])?));
        match ids.iter().map(row).collect::<Option<Vec<_>>>().filter(|_| as_literals) {
            Some(rows) => {
                lake.try_run(&format!("INSERT INTO {} VALUES {}", self.name, rows.join(", "))).await.map(drop)
            }
            None => {
                let values = ScalarValue::iter_to_array(ids.iter().map(|id| self.domain.values[*id].clone()))?;
                let ids = Int32Array::from_iter_values(ids.iter().map(|id| *id as i32));
                insert_arrays(lake, &self.name, Arc::new(ids), values).await
            }
        }
    }

    /// Each comparison with each value, and the IDs that pass it.
    fn filters(&self) -> impl Iterator<Item = (Operator, &ScalarValue, Vec<usize>)> {
        self.domain.values.iter().enumerate().cartesian_product(COMPARISONS).map(|((at, value), (operator, order))| {
            (operator, value, self.ids.iter().copied().filter(|id| id.cmp(&at) == order).collect())
        })
    }

    async fn check(&self, lake: &Lake, rng: &mut StdRng) -> Result<()> {
        let Self { name, definition, domain, ids } = self;
        let stored = lake.try_run(&format!("SELECT v FROM {name} ORDER BY id")).await?.remove(0);
        let stored = (0..stored.num_rows()).map(|row| ScalarValue::try_from_array(stored.column(0), row).unwrap());
        assert_eq!(stored.collect_vec(), ids.iter().map(|id| domain.values[*id].clone()).collect_vec(), "{definition}");
        let frame = lake.shared_session().await.context().table(name).await?;
        for (operator, value, expected) in self.filters() {
            let text = literal(value).filter(|_| rng.random());
            let found = match &text {
                Some(text) => lake.try_run(&format!("SELECT id FROM {name} WHERE v {operator} {text}")).await?,
                None => {
                    let filter = binary_expr(col("v"), operator, lit(value.clone()));
                    frame.clone().filter(filter)?.select_columns(&["id"])?.collect().await?
                }
            };
            let (found, expected) = (text_rows(&found).join(" "), expected.iter().join(" "));
            assert_eq!(found, expected, "{definition}: v {operator} {value:?}, spelled {text:?}");
        }
        Ok(())
    }
}

async fn insert_arrays(lake: &Lake, table: &str, ids: ArrayRef, values: ArrayRef) -> Result<()> {
    let rows = lake
        .shared_session()
        .await
        .context()
        .read_batch(RecordBatch::try_from_iter([("id", ids), ("v", values)]).unwrap())?;
    Ok(rows.write_table(table, Default::default()).await.map(drop)?)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_extreme_is_found_again_or_refused() {
    let run = |(domain, transform, mut rng): (_, &'static str, _)| {
        tokio::spawn(async move {
            let lake = Lake::new();
            let table = Table::filled(&lake, domain, transform, &mut rng).await;
            table.check(&lake, &mut rng).await.unwrap_or_else(|error| panic!("{}: {error}", table.definition));
        })
    };
    for seed in seeds(0..1) {
        let outcomes: Vec<_> = stream::iter(cases(seed)).map(run).buffered(2).collect().await;
        assert!(outcomes.iter().all(|outcome| outcome.is_ok()), "seed {seed} failed");
    }
}

#[tokio::test]
async fn a_value_beyond_its_type_is_refused() {
    use ScalarValue::*;
    for (ty, value, refusal) in [
        ("DECIMAL(2, 0)", Decimal128(Some(100), 2, 0), "In column v: Cannot cast 100 to DECIMAL(2, 0)"),
        ("DECIMAL(38, 1)", Decimal128(Some(i128::MIN), 38, 1), "Cannot cast -1701"),
        ("TIME", Time64Microsecond(Some(86_400_000_000)), "Cannot cast 86400000000 to TIME"),
        ("TIME", Time64Microsecond(Some(-1)), "Cannot cast -1 to TIME"),
        ("FLOAT", Float64(Some(1e39)), "Cannot cast 1e39 to FLOAT"),
        ("BIGINT", UInt64(Some(u64::MAX)), "18446744073709551615"),
        ("TIMESTAMP", TimestampSecond(Some(i64::MAX), None), "9223372036854775807"),
        ("TIMESTAMP", Date32(Some(i32::MAX)), "2147483647"),
    ] {
        let lake = Lake::after(&format!("CREATE TABLE t (id INT, v {ty})")).await;
        let outcome = insert_arrays(&lake, "t", Arc::new(Int32Array::from(vec![1])), value.to_array().unwrap()).await;
        assert_has(&outcome.expect_err(refusal).to_string(), refusal);
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, "0");
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn spark_finds_the_same_rows() {
    let (lake, mut checks) = (Lake::new(), vec![]);
    for (domain, transform, mut rng) in seeds(0..1).flat_map(cases) {
        if domain.spark_literal(&domain.values[0]).is_none() {
            continue;
        }
        let table = Table::filled(&lake, domain, transform, &mut rng).await;
        let Table { name, definition, domain, ids } = &table;
        let (mut queries, mut rows) = (vec![], vec![]);
        for (number, (operator, value, found)) in table.filters().enumerate() {
            // Java's own faults, which docs/reading.md lists: it orders UUIDs as signed, lets the transform of a
            // filter's value overflow, and takes NaN to be greater than nothing.
            if (domain.ty == "UUID" && operator != Operator::Eq) || !ids.iter().any(|id| domain.values[*id] == *value) {
                continue;
            }
            let is_nan_left_out = operator == Operator::Gt && value.data_type().is_floating();
            let end = domain.values.len() - usize::from(is_nan_left_out);
            let filter = format!("v {operator} {} AND id < {end}", domain.spark_literal(value).unwrap());
            queries.push(format!("SELECT {number} AS filter, id FROM default.{name} WHERE {filter}"));
            rows.extend(found.into_iter().filter(|id| *id < end).map(|id| json!({"filter": number, "id": id})));
        }
        checks.push((format!("/* {definition} */ {} ORDER BY 1, 2", queries.join(" UNION ALL ")), json!(rows)));
    }
    assert_answers(&lake, checks);
}
