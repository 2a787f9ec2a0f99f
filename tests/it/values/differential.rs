//! Random expressions, judged by exact arithmetic, DuckDB and Spark.

use crate::support::{python, seeds};

/// Each seed is one expression. The script fails if a value is wrong, or if `INSERT` and `USING` differ.
#[test]
#[ignore = "needs Spark and DuckDB"]
fn random_expressions_store_the_right_value() {
    let seeds = seeds(0..2_000);
    let arguments = [env!("CARGO_BIN_EXE_datafusion-evolve").into(), seeds.start.to_string(), seeds.end.to_string()];
    print!("{}", python("expressions/differential.py", arguments));
}
