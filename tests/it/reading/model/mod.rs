//! Random runs of inserts, deletes, evolutions and rewrites, checked against a table in memory.
//!
//! `SEEDS=0..3000` picks the runs. A few in a thousand meet the fault in DataFusion's optimizer that
//! docs/reading.md lists.

mod check;
mod filter;
mod rewrite;
mod run;
mod table;

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::lake::{Lake, compare_rows};
use crate::support::{seeds, spark};
use run::{Audience, Run};

#[tokio::test(flavor = "multi_thread")]
async fn queries_agree_with_the_model_after_every_step() {
    let run = |seed| tokio::spawn(async move { Run::play(&Lake::new(), seed, Audience::Ours).await.rows.len() });
    let sizes: Vec<_> = stream::iter(seeds(0..12)).map(run).buffered(2).collect().await;
    let failed: Vec<_> = seeds(0..12).zip(&sizes).filter(|(_, size)| size.is_err()).map(|(seed, _)| seed).collect();
    assert!(failed.is_empty(), "seeds {failed:?} failed");
    assert!(sizes.into_iter().flatten().sum::<usize>() > 0);
}

/// A few seeds meet Java's faults with null structs, which docs/reading.md lists. Seed 5 partitions by a field of one.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Spark"]
async fn spark_reads_the_tables_of_random_runs_as_the_model_does() {
    let (lake, mut runs) = (Lake::new(), vec![]);
    for seed in seeds(0..12).filter(|seed| *seed != 5) {
        runs.push(Run::play(&lake, seed, Audience::Java).await);
    }
    let queries: Vec<_> =
        runs.iter_mut().flat_map(|run| [run.query(false), run.query(true), run.query(true)]).collect();
    let answers =
        spark(lake.folder(), &queries.iter().map(|(sql, _)| sql.replace("FROM ", "FROM default.")).collect::<Vec<_>>());
    let mut failures = vec![];
    for ((sql, expected), answer) in queries.iter().zip(answers) {
        match answer {
            Value::Array(rows) => {
                failures.extend(compare_rows(&rows, expected).err().map(|fault| format!("{sql}\n{fault}")))
            }
            error => failures.push(format!("{sql}\n{error}")),
        }
    }
    assert!(failures.is_empty(), "{} of {} queries differ:\n{}", failures.len(), queries.len(), failures.join("\n"));
}
