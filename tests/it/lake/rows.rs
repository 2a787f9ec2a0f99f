//! Running statements in a lake, and comparing rows.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::json::writer::{JsonArray, WriterBuilder};
use datafusion::physical_plan::metrics::MetricValue;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion_evolve::Result;
use itertools::Itertools;
use serde_json::Value;

use super::Lake;
use crate::support::cells;

impl Lake {
    pub async fn try_run(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        Ok(self.shared_session().await.sql(sql).await?.collect().await?)
    }

    pub async fn run(&self, sql: &str) -> Vec<RecordBatch> {
        self.try_run(sql).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
    }

    pub async fn error(&self, sql: &str) -> String {
        self.try_run(sql).await.expect_err(sql).to_string()
    }

    /// The rows, sorted, as in `1 a; 2 NULL`.
    pub async fn rows(&self, sql: &str) -> String {
        text_rows(&self.run(sql).await).join("; ")
    }

    pub async fn json(&self, sql: &str) -> Vec<Value> {
        let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(vec![]);
        self.run(sql).await.iter().for_each(|batch| writer.write(batch).unwrap());
        writer.finish().unwrap();
        serde_json::from_slice(&writer.into_inner()).unwrap()
    }

    pub async fn insert(&self, table: &str, rows: &[Value]) {
        let context = self.shared_session().await.context();
        let schema = context.table_provider(table).await.unwrap().schema();
        let rows = context.read_batch(batch_of(schema, rows)).unwrap();
        rows.write_table(table, Default::default()).await.unwrap();
    }

    /// The status and the note of the first step of a change, as in `ok: The column is empty.`
    pub async fn verdict(&self, change: &str) -> String {
        let step = &self.json(&format!("EXPLAIN MIGRATION {change}")).await[0];
        format!("{}: {}", step["status"].as_str().unwrap(), step["note"].as_str().unwrap_or_default())
    }

    /// Runs a query, and returns how many manifests, files, row groups and pages it skipped.
    pub async fn pruned(&self, sql: &str) -> [usize; 4] {
        let plan = self.shared_session().await.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
        collect(plan.clone(), self.shared_session().await.context().task_ctx()).await.unwrap();
        ["manifests_pruned", "files_pruned", "row_groups_pruned", "pages_pruned"].map(|name| pruned(&plan, name))
    }
}

fn pruned(plan: &Arc<dyn ExecutionPlan>, name: &str) -> usize {
    let own = match plan.metrics().and_then(|metrics| metrics.sum_by_name(name)) {
        Some(MetricValue::PruningMetrics { pruning_metrics, .. }) => pruning_metrics.pruned(),
        _ => 0,
    };
    own + plan.children().into_iter().map(|child| pruned(child, name)).sum::<usize>()
}

pub fn batch_of(schema: SchemaRef, rows: &[Value]) -> RecordBatch {
    let mut decoder = ReaderBuilder::new(schema).build_decoder().unwrap();
    decoder.serialize(rows).unwrap();
    decoder.flush().unwrap().unwrap()
}

pub fn text_rows(batches: &[RecordBatch]) -> Vec<String> {
    cells(batches).iter().map(|row| row.join(" ")).sorted().collect()
}

/// JSON with every number as a float and every object's keys in order, so that engines can be compared.
pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => fields
            .iter()
            .sorted_by_key(|(name, _)| *name)
            .map(|(name, value)| (name.clone(), canonical(value)))
            .collect(),
        other => other.clone(),
    }
}

/// Compares rows in any order.
pub fn compare_rows(found: &[Value], expected: &[Value]) -> Result<(), String> {
    let [found, expected] =
        [found, expected].map(|rows| rows.iter().map(|row| canonical(row).to_string()).sorted().join("\n"));
    if found == expected { Ok(()) } else { Err(format!("found:\n{found}\nexpected:\n{expected}")) }
}
