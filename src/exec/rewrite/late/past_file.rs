//! A data file as some snapshot had it, and some of its rows.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use roaring::RoaringTreemap;

use super::super::fields::{field_at, has_value};
use super::super::input::{BATCH_ROWS, stored_fields};
use super::super::patch::positions;
use super::super::setup::Setup;
use super::super::union::route;
use super::digests::digests;
use crate::error::{Error, Result};
use crate::evolve::model::Column;
use crate::exec::scan::{FileScanTask, ScanRequest, open, position_column};
use crate::table::format::{FieldPath, default_value};

pub(super) struct PastFile {
    setup: Arc<Setup>,
    pub scan: FileScanTask,
    /// The fields that it has values of.
    pub stored: HashSet<i32>,
}

#[derive(Clone)]
pub(super) struct Selection {
    pub file: Arc<PastFile>,
    pub rows: RoaringTreemap,
}

impl PastFile {
    pub async fn open(setup: Arc<Setup>, scan: FileScanTask) -> Result<Arc<Self>> {
        let file = &scan.file;
        if u32::try_from(file.record_count).is_err() {
            return Err(Error::Unsupported(format!("{} has too many rows to search for late ones.", file.file_path)));
        }
        let parquet = open(&setup.reader, file, Default::default()).await?;
        Ok(Arc::new(Self { stored: stored_fields(&setup, file, &parquet)?, setup, scan }))
    }

    pub fn location(&self) -> &String {
        &self.scan.file.file_path
    }

    /// `columns` and then the positions, for the live rows, or for those among `only`.
    pub async fn read(
        &self,
        columns: &[Column],
        only: Option<&RoaringTreemap>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let reader = &self.setup.reader;
        let columns = columns.iter().cloned().chain([position_column()]).collect();
        let mut request = ScanRequest::unfiltered(reader.clone(), columns, BATCH_ROWS);
        request.only = only.cloned().map(Arc::new);
        let parquet = open(reader, &self.scan.file, Default::default()).await?;
        let groups = 0..parquet.metadata().num_row_groups();
        request.read_row_groups(&self.scan, parquet, groups).await
    }

    pub async fn live_rows(&self) -> Result<RoaringTreemap> {
        let reader = &self.setup.reader;
        let parquet = open(reader, &self.scan.file, Default::default()).await?;
        let mut all = RoaringTreemap::new();
        all.insert_range(0..parquet.rows());
        Ok(all - self.scan.deleted_positions(reader, &parquet).await?)
    }

    /// The live rows in which the field is what an engine reads from a file that lacks it: NULL, or its default.
    pub async fn vacancies(&self, path: &FieldPath) -> Result<RoaringTreemap> {
        let columns = [path.root.clone()];
        let way = route(&columns, path.field().id).unwrap_or_default();
        let default = default_value(path.field(), |field| &field.initial_default)?;
        let default =
            (!default.is_null()).then(|| digests(&default.cast_to(&path.arrow_type())?.to_array()?)).transpose()?;

        let mut vacant = RoaringTreemap::new();
        let mut batches = self.read(&columns, None).await?;
        while let Some(batch) = batches.try_next().await? {
            let (values, has_parent) = field_at(batch.columns(), &way);
            let is_vacant = match &default {
                Some(default) => digests(&values)?.iter().map(|digest| *digest == default[0]).collect(),
                None => !&has_value(&values),
            };
            let positions = positions(batch.columns());
            vacant.extend((&is_vacant & &has_parent).set_indices().map(|row| positions[row] as u64));
        }
        Ok(vacant)
    }
}
