//! Putting a plan's questions to the data files whose statistics have left them open.

use std::sync::Arc;

use datafusion::execution::SessionState;
use futures::TryStreamExt;

use super::overflow;
use super::probe::{Probe, add};
use super::projection::{FileSchema, has_ids};
use super::reader::TableReader;
use super::rows::{FileScanTask, ScanRequest, WHOLE_FILE, open};
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Count, Definition, Question};
use crate::exec::workers::FileJob;
use crate::progress::FileProgress;
use crate::table::catalog::Table;
use crate::table::format::{CONCURRENT_READS, ContentFile, FieldIndex, FieldPath, ParquetFile, visit_values};

/// A data file, and the positions of the probes that its statistics could not answer.
pub(super) type InspectionTask = (FileScanTask, Vec<usize>);

pub(crate) struct Inspection {
    pub(super) reader: Arc<TableReader>,
    pub(super) questions: Vec<Question>,
    /// One probe for each question.
    pub(super) probes: Vec<Probe>,
    after: Definition,
    batch_size: usize,
}

impl FileJob for Inspection {
    const KIND: &str = "inspection";
    type Settings = Vec<Question>;
    type Task = InspectionTask;
    type Output = Vec<(usize, Count)>;

    fn table(&self) -> (&Table, &Definition) {
        (&self.reader.table, &self.after)
    }

    fn settings(&self) -> Vec<Question> {
        self.questions.clone()
    }

    fn rebuild(table: &Table, after: &Definition, questions: Vec<Question>, session: &SessionState) -> Result<Self> {
        let old = FieldIndex::of(&table.metadata.definition().schema);
        let new = FieldIndex::of(&after.schema);
        Ok(Self {
            reader: TableReader::under(table, after)?,
            probes: questions.iter().map(|question| Probe::new(*question, &old, &new)).collect::<Result<_>>()?,
            questions,
            after: after.clone(),
            batch_size: session.config().batch_size(),
        })
    }

    fn concurrency(_: usize) -> usize {
        CONCURRENT_READS
    }

    fn inputs((data, _): &InspectionTask) -> impl Iterator<Item = &ContentFile> {
        std::iter::once(&data.file)
    }

    async fn run(self: Arc<Self>, (data, asked): InspectionTask, _progress: FileProgress) -> Result<Self::Output> {
        let counts = or_unknown(self.inspect(&data, &asked).await, Count::Unknown, asked.len())?;
        Ok(asked.into_iter().zip(counts).collect())
    }
}

impl Inspection {
    /// Opens a file to answer the probes at these positions.
    async fn inspect(&self, data: &FileScanTask, asked: &[usize]) -> Result<Vec<Count>> {
        let parquet = open(&self.reader, &data.file, Default::default()).await?;
        let schema = FileSchema::new(&self.reader, &data.file, parquet.fields());
        let mut counts = vec![];
        let mut to_read = vec![];
        for probe in asked.iter().map(|position| &self.probes[*position]) {
            let count = match (probe, &schema) {
                (Probe::FilesWithoutIds, _) => Some((!has_ids(parquet.fields())).into()),
                (Probe::FilesOutOfRange(field), Ok(schema)) => {
                    counts.push(overflow::by_footer(parquet.metadata(), schema, field));
                    continue;
                }
                (_, Ok(schema)) => probe.ask_footer(schema, data)?,
                (_, Err(_)) => {
                    counts.push(Count::Unknown);
                    continue;
                }
            };
            if let (Some(rows @ 1..), Probe::RowsLacking(_)) = (count, probe)
                && !data.deletes.is_empty()
            {
                counts.push(Count::AtMost(rows));
                continue;
            }
            if let (None, Probe::Nulls(field)) = (count, probe) {
                to_read.push((counts.len(), field));
            }
            counts.push(Count::Exactly(count.unwrap_or(0)));
        }
        if !to_read.is_empty() {
            let (positions, fields): (Vec<_>, Vec<_>) = to_read.into_iter().unzip();
            let nulls = self.count_nulls(data, parquet, &fields).await?;
            add(&mut counts, positions.into_iter().zip(nulls.into_iter().map(Count::Exactly)));
        }
        Ok(counts)
    }

    async fn count_nulls(&self, data: &FileScanTask, parquet: ParquetFile, fields: &[&FieldPath]) -> Result<Vec<u64>> {
        let columns: Arc<[Column]> = fields.iter().map(|field| field.root.clone()).collect();
        let request = ScanRequest::unfiltered(self.reader.clone(), columns, self.batch_size);
        let mut batches = request.read(data, parquet, &WHOLE_FILE).await?;
        let mut counts = vec![0; fields.len()];
        while let Some(batch) = batches.try_next().await? {
            for ((field, array), count) in fields.iter().zip(batch.columns()).zip(&mut counts) {
                let id = field.field().id;
                visit_values(&field.root, array, &mut |seen, values| {
                    if seen.id == id {
                        *count += values.logical_null_count() as u64;
                    }
                })?;
            }
            // Decoding a row group never waits, and a task can only be stopped where it does.
            tokio::task::consume_budget().await;
        }
        Ok(counts)
    }
}

/// Turns the error for a sound file that this crate cannot read into `unknown` answers.
pub(super) fn or_unknown<T: Clone>(answers: Result<Vec<T>>, unknown: T, questions: usize) -> Result<Vec<T>> {
    match answers {
        Err(Error::Unsupported(_)) => Ok(vec![unknown; questions]),
        other => other,
    }
}
