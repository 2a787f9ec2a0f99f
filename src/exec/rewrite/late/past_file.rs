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
use crate::evolve::model::{Column, HIGHEST_FIELD_ID, Type};
use crate::exec::scan::{FileScanTask, ScanRequest, open, position_column};
use crate::table::format::{FieldPath, default_value};

#[derive(Clone)]
pub(super) struct PastFile {
    setup: Arc<Setup>,
    pub scan: FileScanTask,
    /// The fields that it has values of.
    pub stored: HashSet<i32>,
    /// Whether a struct that [`is_emptied`] reads as NULL.
    nulls_emptied: bool,
}

/// Whether a file with the fields `stored` has this struct, but none of its values. Java then reads it as NULL.
pub(super) fn is_emptied(field: &Column, stored: &HashSet<i32>) -> bool {
    let is_stored = |field: &Column| stored.contains(&field.id);
    matches!(field.ty, Type::Struct(_))
        && is_stored(field)
        && !field.walk().any(|it| !it.ty.is_nested() && is_stored(it))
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
        Ok(Arc::new(Self { stored: stored_fields(&setup, file, &parquet)?, setup, scan, nulls_emptied: false }))
    }

    /// The same file as Java reads it, if that makes a difference in these columns.
    pub fn as_in_java(&self, columns: &[Column]) -> Option<Arc<Self>> {
        let differs = columns.iter().flat_map(Column::walk).any(|field| is_emptied(field, &self.stored));
        differs.then(|| Arc::new(Self { nulls_emptied: true, ..self.clone() }))
    }

    /// Gives each emptied struct an ID that no file has.
    fn hide_emptied(&self, fields: &mut [Column]) {
        for field in fields {
            if is_emptied(field, &self.stored) {
                (field.id, field.required, field.initial_default) = (HIGHEST_FIELD_ID, false, None);
            } else if let Type::Struct(children) = &mut field.ty {
                self.hide_emptied(children);
            }
        }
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
        let mut columns = [columns, &[position_column()]].concat();
        if self.nulls_emptied {
            self.hide_emptied(&mut columns);
        }
        let mut request = ScanRequest::unfiltered(reader.clone(), columns.into(), BATCH_ROWS);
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
