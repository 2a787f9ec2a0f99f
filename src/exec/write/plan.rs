//! The plan that turns rows into data files: add keys, divide, sort, write.

use std::pin::pin;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::common::internal_datafusion_err;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use futures::future::select;
use futures::{StreamExt, TryStreamExt};

use super::append::Append;
use super::exec::{IcebergWriteExec, Writers};
use super::keys::IcebergKeyExec;
use super::layout::Layout;
use crate::error::{Error, Result};
use crate::table::catalog::Table;
use crate::table::format::{ContentFile, default_value, refuse_encrypted};
use crate::table::io::{CLEANUP_TIME, spawn};
use crate::table::transaction::{Cancellation, UncommittedFiles};

/// Writes rows for one version of a table. They go by position, and are cast to its columns.
#[derive(Clone, Debug)]
pub(crate) struct WritePlan(Arc<Writers>);

impl WritePlan {
    pub fn new(table: &Table, uncommitted: UncommittedFiles) -> Result<Self> {
        refuse_encrypted(table)?;
        for column in table.metadata.definition().schema.columns.iter().filter(|column| column.write_default.is_some())
        {
            default_value(column, |column| &column.write_default)?;
        }
        Ok(Self::under(Layout::new(table)?, uncommitted))
    }

    pub fn under(layout: Layout, uncommitted: UncommittedFiles) -> Self {
        Self(Arc::new(Writers { layout: layout.into(), uncommitted, stop: Default::default() }))
    }

    /// The plan that writes `input`, with one partition. It is complete as it stands, since a host's optimizer may not
    /// get to see it.
    pub fn over(&self, input: Arc<dyn ExecutionPlan>, cores: usize) -> Arc<dyn ExecutionPlan> {
        let keyed = CoalescePartitionsExec::new(Arc::new(IcebergKeyExec::new(input, self.0.layout.clone())));
        Arc::new(IcebergWriteExec::new(Arc::new(keyed), self.0.clone(), cores))
    }

    /// Runs the plan whose stream is `output`, and gives its files as an append. After a failure or a stop, no file of
    /// it is left.
    pub async fn collect(&self, output: SendableRecordBatchStream, cancellation: &Cancellation) -> Result<Append> {
        cancellation.defer()?;
        let files = self.files(output, cancellation).await?;
        Ok(Append::new(self.0.layout.table.clone(), files, self.0.layout.fields_with_nulls()))
    }

    /// The files of the plan whose stream is `output`.
    pub async fn files(
        &self,
        mut output: SendableRecordBatchStream,
        cancellation: &Cancellation,
    ) -> Result<Vec<ContentFile>> {
        let Writers { uncommitted, stop, .. } = &*self.0;
        let mut files = vec![];
        let collected = cancellation.unless_requested(async {
            while let Some(batch) = output.try_next().await? {
                for json in batch.column(0).as_string::<i32>().iter().flatten() {
                    let file = serde_json::from_str::<ContentFile>(json);
                    files.push(file.map_err(|error| Error::from(internal_datafusion_err!("{error}")))?);
                }
            }
            Ok(())
        });
        if let Err(error) = collected.await {
            stop.send_replace(true);
            // A writer may be waiting for a store that stalls. Dropping it aborts its upload.
            let patience = spawn(async { tokio::time::sleep(CLEANUP_TIME).await });
            drop(select(output.count(), pin!(patience)).await);
            uncommitted.remove().await;
            return Err(error);
        }
        // Writers finish in any order. Within a partition, names follow the order of the rows.
        files.sort_by(|a, b| a.file_path.cmp(&b.file_path));
        Ok(files)
    }

    pub fn uncommitted(&self) -> UncommittedFiles {
        self.0.uncommitted.clone()
    }
}
