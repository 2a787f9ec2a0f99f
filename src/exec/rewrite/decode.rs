//! Rewriting a file row by row: without its deleted rows, with field IDs, or into other partitions.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};

use super::input::InputFile;
use super::pass::Pass;
use super::setup::Setup;
use crate::error::Result;
use crate::exec::write::{ParquetWriter, RollingWriter, Sort};
use crate::table::format::{ColumnStats, ContentFile, nullable_schema};
use crate::table::transaction::UncommittedFiles;

/// The memory past which the sort of one file goes to disk.
const SORT_MEMORY: u64 = 192 << 20;

/// Rewrites a file from its decoded rows. Gives no file if all are deleted.
pub(super) async fn rewrite(source: &InputFile, pass: &Arc<Pass>) -> Result<Vec<ContentFile>> {
    let setup = &source.setup;
    let is_new_layout = source.needs_new_layout();
    let layout = Arc::new(pass.layout(is_new_layout)?);
    let groups = source.parquet.metadata().row_groups().iter().map(|group| group.compressed_size().max(0) as u64);
    let encoded = source.file().file_size_in_bytes.min(layout.properties.row_group_bytes as u64);
    let sorted = layout.ordering().map_or(0, |_| SORT_MEMORY.min(source.file().file_size_in_bytes.saturating_mul(20)));
    let _memory = setup.reserve(ParquetWriter::MEMORY + groups.max().unwrap_or(0) + encoded * 3 / 2 + sorted).await?;

    let schema = nullable_schema(&pass.written);
    let shared = layout.clone();
    let keyed = pass.all_rows().await?;
    let keyed = keyed.map(move |columns| shared.add_keys(&RecordBatch::try_new(schema.clone(), columns?)?));
    let sort = Sort { ordering: layout.ordering(), context: setup.state.task_ctx(), memory: SORT_MEMORY as usize };
    let mut rows = sort.arrange(keyed.boxed());

    let uncommitted = UncommittedFiles::default();
    let mut writer = RollingWriter::new(layout, uncommitted.clone());
    let written = async {
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch).await?;
        }
        Ok(())
    };
    let written = written.await;
    let mut files = match writer.finish(written).await {
        Ok(files) => files,
        Err(error) => {
            uncommitted.remove().await;
            return Err(error);
        }
    };
    hide_dropped_bounds(setup, &mut files);
    Ok(files.into_iter().map(|file| if is_new_layout { file } else { source.succeeded_by(file) }).collect())
}

/// A dropped column's properties are gone, and one of them may have kept its bounds out of the manifests.
pub(super) fn hide_dropped_bounds(setup: &Setup, files: &mut [ContentFile]) {
    for file in files {
        let columns = file.stats.iter().map(|(id, stats)| {
            (id, if setup.live.contains(&id) { stats } else { ColumnStats { lower: None, upper: None, ..stats } })
        });
        file.stats = columns.collect();
    }
}
