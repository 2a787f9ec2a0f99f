//! The rows of `conversion_report`: what each `USING` makes of each row of `main`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use datafusion::execution::SessionState;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::assigner::Made;
use super::branches::{BranchHead, Known};
use super::pass::{Output, Pass, Transformed};
use super::setup::Setup;
use super::shown::{Fields, texts};
use super::task::{RewriteTask, open};
use crate::error::{Error, Result};
use crate::evolve::model::{Cause, Definition, RewriteSpec, Schema};
use crate::exec::scan::{FileScanTask, files_matching};
use crate::exec::values::Outcome;
use crate::progress::{FileProgress, Reporter};
use crate::table::catalog::Table;

type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(crate) fn report_schema() -> SchemaRef {
    let names = ["name", "outcome", "old_value", "new_value", "error", "row_key"];
    let fields = names.map(|name| Field::new(name, DataType::Utf8, !["name", "outcome"].contains(&name)));
    Arc::new(ArrowSchema::new(fields.to_vec()))
}

/// Streams the report on the rewrite that takes `base` to `after`. It writes nothing.
pub(crate) async fn conversion_report(
    base: &Table,
    after: &Definition,
    rewrite: &RewriteSpec,
    session: &SessionState,
    progress: &Reporter,
) -> Result<Batches> {
    let setup = Arc::new(Setup::new(base, after, rewrite, session)?);
    let heads = BranchHead::all(&setup, &mut Known::default(), progress).await?;
    let main = heads.iter().filter(|head| head.branches.iter().any(|branch| branch == "main"));
    let changed = main.flat_map(BranchHead::tasks).map(|(_, task)| (&task.scan.file.file_path, task));
    let changed: HashMap<_, _> = changed.collect();
    // A fill has no task for a file without nulls.
    let task = |scan: FileScanTask| match changed.get(&scan.file.file_path) {
        Some(task) => RewriteTask::clone(task),
        None => RewriteTask { scan: scan.into(), patch: None, moves: false, freeing: None },
    };
    let files = files_matching(&setup.reader, base.metadata.current_snapshot()?, &[]).await?;
    let tasks = files.into_iter().map(task).collect_vec();
    Ok(stream::iter(tasks).then(move |task| of_file(setup.clone(), task)).try_flatten().boxed())
}

async fn of_file(setup: Arc<Setup>, task: RewriteTask) -> Result<Batches> {
    let source = open(&setup, &task).await?;
    if let Some(failure) = source.refusal().or_else(|| source.recovered.stats.failures.first().cloned()) {
        let (Cause::Error(why) | Cause::Refused(why) | Cause::Null(why)) = failure.cause;
        return Err(Error::Invalid(format!("Late rows must get their values first, with CATCH UP USING (..): {why}")));
    }
    if !source.has_assignments() {
        return Ok(stream::empty().boxed());
    }
    let before = &setup.table().metadata.definition().schema;
    let key = Fields::new(before, &before.identifier_ids);
    let pass = Pass::new(&source, Output::Only(&key.roots), FileProgress::default())?;
    let batches = pass.outcomes(source.row_groups()).await?.map(move |batch| {
        let Transformed { columns, made } = batch?;
        let keys: ArrayRef = Arc::new(key.texts(&columns, made.first().map_or(0, |made| made.chosen.len()))?);
        let asked = made.iter().filter(|made| setup.assignment(made.index).step.is_some());
        Ok::<_, Error>(stream::iter(asked.map(|made| rows(&setup, made, &keys)).collect_vec()))
    });
    Ok(batches.try_flatten().boxed())
}

fn rows(setup: &Setup, made: &Made, keys: &ArrayRef) -> Result<RecordBatch> {
    let Made { index, inputs, chosen, values, outcomes, .. } = made;
    let (id, compiled) = (setup.assignment(*index).bound.field.id, setup.compiled(*index)?);
    let name = setup.after.schema.path(id).or_else(|| setup.union.path(id)).unwrap_or_default().plain();
    let read = Fields::new(&Schema { columns: compiled.inputs.clone(), identifier_ids: vec![] }, &compiled.sources);
    let field = setup.union.field(id).unwrap_or(&setup.assignment(*index).bound.field);
    let all = || 0..chosen.len();
    let columns = [
        StringArray::from_iter_values(all().map(|_| &name)),
        StringArray::from_iter_values(all().map(|row| outcomes.get(row).name())),
        read.texts(inputs.columns(), chosen.len())?,
        texts(field, values)?,
        all().map(|row| outcomes.error(row)).collect(),
    ];
    let columns = columns.into_iter().map(|texts| Arc::new(texts) as ArrayRef).chain([keys.clone()]);
    let batch = RecordBatch::try_new(report_schema(), columns.collect())?;
    if *index >= setup.rewrite.catch_ups.len() {
        return Ok(batch);
    }
    // Beside a statement's own expressions, a remembered one shows only where it is in the way.
    let is_alone = setup.rewrite.assignments.is_empty();
    let is_shown = |row| Some((is_alone && chosen.value(row)) || outcomes.get(row) != Outcome::Exact);
    Ok(filter_record_batch(&batch, &all().map(is_shown).collect::<BooleanArray>())?)
}
