//! Finding the rows whose identifier fields a conversion makes equal.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{Field, Int64Type, Schema, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::functions_aggregate::count::count_all;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{SessionConfig, SessionContext, ident, lit};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::branches::BranchHead;
use super::pass::{Output, Pass};
use super::setup::Setup;
use super::shown::Fields;
use super::task::{RewriteTask, open};
use crate::error::Result;
use crate::evolve::model::{MOST_EXAMPLES, StepIndex, Tally};
use crate::exec::write::table_of;
use crate::progress::FileProgress;
use crate::table::format::arrow_type;

/// A rewrite that converts an identifier field.
#[derive(Clone)]
pub(super) struct KeyChange {
    setup: Arc<Setup>,
    /// The first step that converts one.
    pub step: StepIndex,
    new: Fields,
    /// The fields that the conversions replace.
    old: Fields,
}

impl KeyChange {
    pub fn of(setup: &Arc<Setup>) -> Option<Self> {
        let key = &setup.after.schema.identifier_ids;
        let conversions = setup.rewrite.assignments.iter().filter(|own| own.bound.replaces.is_some());
        let conversions = conversions.filter(|own| own.bound.field.walk().any(|field| key.contains(&field.id)));
        let step = conversions.clone().find_map(|own| own.step)?;
        let replaced = conversions.filter_map(|own| setup.union.field(own.bound.replaces?));
        // A struct's other fields do not tell two keys apart.
        let old_key = &setup.table().metadata.definition().schema.identifier_ids;
        let replaced = replaced.flat_map(|field| {
            field.walk().filter(move |part| !part.ty.is_nested() && (part.id == field.id || old_key.contains(&part.id)))
        });
        let old = Fields::new(&setup.union, &replaced.map(|field| field.id).collect_vec());
        Some(Self { setup: setup.clone(), step, new: Fields::new(&setup.union, key), old })
    }

    /// The rows of one branch that come to share a key. Those that shared one before count as one.
    pub async fn repeats(&self, head: &BranchHead) -> Result<Tally> {
        let fields = self.new.iter().chain(self.old.iter()).enumerate();
        let fields = fields.map(|(at, field)| Field::new(at.to_string(), arrow_type(&field.ty), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let (change, shared) = (self.clone(), schema.clone());
        let tasks = stream::iter(head.tasks().map(|(_, task)| task.clone()).collect_vec());
        let keys = tasks.then(move |task| change.clone().keys(task, shared.clone())).try_flatten();
        let keys = RecordBatchStreamAdapter::new(schema, keys.map_err(DataFusionError::from));

        // It spills to disk under the session's memory limit.
        let context = SessionContext::new_with_config_rt(SessionConfig::new(), self.setup.state.runtime_env().clone());
        let key = (0..self.new.iter().count()).map(|at| ident(at.to_string())).collect_vec();
        let pairs = context.read_table(table_of(Box::pin(keys))?)?.distinct()?;
        let shared = pairs.aggregate(key.clone(), vec![count_all().alias("rows")])?.filter(ident("rows").gt(lit(1)))?;
        let mut groups = shared.sort_by(key)?.execute_stream().await?;
        let mut tally = Tally::default();
        while let Some(batch) = groups.try_next().await? {
            let (counts, key) = batch.columns().split_last().expect("it has the count");
            tally.rows += counts.as_primitive::<Int64Type>().values().iter().sum::<i64>() as u64;
            let first = key.iter().map(|values| values.slice(0, values.len().min(MOST_EXAMPLES))).collect_vec();
            self.new.named_texts(&first)?.into_iter().for_each(|example| tally.show(example));
        }
        Ok(tally)
    }

    /// The new key and the old one of each row of a file.
    async fn keys(self, task: RewriteTask, schema: SchemaRef) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let source = open(&self.setup, &task).await?;
        let roots = [&self.new.roots[..], &self.old.roots[..]].concat();
        let rows = Pass::new(&source, Output::Only(&roots), FileProgress::default())?.all_rows().await?;
        let batch = move |columns: Vec<ArrayRef>| {
            let (new, old) = columns.split_at(self.new.roots.len());
            let values = self.new.values(new).into_iter().chain(self.old.values(old)).zip(schema.fields());
            let values = values.map(|(values, field)| cast(&values, field.data_type()));
            Ok(RecordBatch::try_new(schema.clone(), values.try_collect()?)?)
        };
        Ok(rows.map(move |columns| batch(columns?)).boxed())
    }
}
