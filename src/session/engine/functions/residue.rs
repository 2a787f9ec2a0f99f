//! The rows of `column_residue`.

use datafusion::arrow::array::RecordBatch;

use crate::error::Result;
use crate::evolve::model::Path;
use crate::evolve::plan::erasure;
use crate::exec::expiry::{ResidueRow, residue_rows};
use crate::progress::Reporter;
use crate::session::engine::rows::{batch, optional_texts, texts};
use crate::table::catalog::Table;

pub(super) async fn find(table: &Table, column: &Path, progress: &Reporter) -> Result<RecordBatch> {
    Ok(rows(&residue_rows(table, &erasure(table.metadata.definition(), column)?, progress).await?))
}

pub(super) fn rows(files: &[ResidueRow]) -> RecordBatch {
    batch([
        texts("file_path", files.iter().map(|file| &file.location)),
        texts("content", files.iter().map(|file| file.content)),
        optional_texts("kept_by", files.iter().map(|file| file.kept_by.as_ref())),
    ])
}
