//! Faults of DataFusion's that we work around. Each has a test that fails once it is fixed, so that its file can go.

pub(super) mod boolean_case;
pub(crate) mod filter_order;
#[cfg(test)]
mod functions;
pub(crate) mod in_lists;
pub(crate) mod leaves;
pub(super) mod null_lists;
pub(super) mod precedence;
pub(crate) mod values_lists;

/// What DataFusion alone makes of a script: the cells of its last statement, or its error.
#[cfg(test)]
#[tokio::main(flavor = "current_thread")]
async fn by_datafusion(script: &str) -> String {
    use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
    use datafusion::prelude::{SessionConfig, SessionContext};
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let mut batches = vec![];
    for statement in script.split("; ") {
        match async { context.sql(statement).await?.collect().await }.await {
            Ok(rows) => batches = rows,
            Err(error) => return format!("error: {error}"),
        }
    }
    let mut cells = vec![];
    for batch in &batches {
        for (row, column) in itertools::iproduct!(0..batch.num_rows(), batch.columns()) {
            let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL")).unwrap();
            cells.push(formatter.value(row).to_string());
        }
    }
    cells.join(" ")
}
