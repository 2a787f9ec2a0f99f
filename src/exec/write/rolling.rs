//! Writing a stream of rows as data files: a new one for each partition, and whenever one is full.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};

use super::encoder::RowGroupEncoder;
use super::encoding::bytes_of;
use super::layout::Layout;
use super::parquet::ParquetWriter;
use crate::error::Result;
use crate::table::format::{ContentFile, Literal, NanCounts, column_stats, partition_text};
use crate::table::io::in_parallel;
use crate::table::transaction::UncommittedFiles;

/// The most full files on their way to storage while the next is encoded.
const CLOSING_FILES: usize = 4;
/// The fewest rows between two looks at the sizes of a file and its row group, as in Java.
const LEAST_STEP: usize = 100;
/// The most characters of a partition's name, and of its value, in the name of its folder.
const LONGEST_FOLDER_PART: usize = 40;
/// The greatest length of a partition's folders together. Stores limit a whole path to 1,024 bytes.
const LONGEST_FOLDERS: usize = 400;

pub(crate) struct RollingWriter {
    layout: Arc<Layout>,
    uncommitted: UncommittedFiles,
    open: Option<OpenFile>,
    closing: FuturesOrdered<BoxFuture<'static, Result<ContentFile>>>,
    closed: Vec<ContentFile>,
}

struct OpenFile {
    partition: Vec<ScalarValue>,
    writer: ParquetWriter,
    row_group: RowGroupEncoder,
    nans: NanCounts,
}

impl RollingWriter {
    pub fn new(layout: Arc<Layout>, uncommitted: UncommittedFiles) -> Self {
        Self { layout, uncommitted, open: None, closing: FuturesOrdered::new(), closed: vec![] }
    }

    /// Takes rows of the layout's keyed schema, with or without views. Any order is right; that of the keys gives the fewest files.
    pub async fn write(&mut self, keyed: &RecordBatch) -> Result<()> {
        for (partition, rows) in self.layout.runs(keyed)? {
            if let Some(other) = self.open.take_if(|file| file.partition != partition) {
                self.close(other).await?;
            }
            let bytes = rows.columns().iter().map(bytes_of).sum::<Result<usize>>()?;
            let step = (self.layout.properties.step_bytes() / (bytes / rows.num_rows()).max(1)).max(LEAST_STEP);
            for start in (0..rows.num_rows()).step_by(step) {
                self.write_step(&partition, &rows.slice(start, step.min(rows.num_rows() - start))).await?;
            }
        }
        Ok(())
    }

    async fn write_step(&mut self, partition: &[ScalarValue], rows: &RecordBatch) -> Result<()> {
        let mut file = match self.open.take() {
            Some(file) => file,
            None => self.create(partition.to_vec()).await?,
        };
        file.write(&self.layout, rows).await?;
        if file.writer.size() + file.row_group.size() >= self.layout.properties.file_bytes {
            return self.close(file).await;
        }
        self.open = Some(file);
        Ok(())
    }

    /// Closes the last file and gives them all, unless `outcome`, the result of writing, is an error. Either way, none
    /// appears after it has returned.
    pub async fn finish(mut self, mut outcome: Result<()>) -> Result<Vec<ContentFile>> {
        if let Some(last) = self.open.take()
            && outcome.is_ok()
        {
            outcome = self.close(last).await;
        }
        while let Some(closed) = self.closing.next().await {
            outcome = outcome.and(closed.map(|file| self.closed.push(file)));
        }
        outcome.map(|()| self.closed)
    }

    async fn create(&mut self, partition: Vec<ScalarValue>) -> Result<OpenFile> {
        let Layout { table, definition, encoding, properties, .. } = &*self.layout;
        let location = table.metadata.new_data_location(definition, &self.folder(&partition));
        self.uncommitted.add(&table.files, &location);
        let schema = encoding.parquet_schema.root_schema_ptr();
        let writer = ParquetWriter::create(&table.files, location, schema, properties.parquet.clone()).await?;
        Ok(OpenFile { partition, writer, row_group: RowGroupEncoder::new(encoding), nans: NanCounts::default() })
    }

    async fn close(&mut self, file: OpenFile) -> Result<()> {
        self.closing.push_back(in_parallel(file.close(self.layout.clone())).boxed());
        if self.closing.len() > CLOSING_FILES {
            self.closed.extend(self.closing.next().await.transpose()?);
        }
        Ok(())
    }

    /// The folder of a partition. Nothing reads a folder's name, so it keeps only characters that every store and URL
    /// takes as they are.
    fn folder(&self, partition: &[ScalarValue]) -> String {
        let plain = |text: &str| -> String {
            let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || "-.".contains(*letter);
            text.chars().take(LONGEST_FOLDER_PART).map(|letter| if is_plain(&letter) { letter } else { '_' }).collect()
        };
        let mut folders = String::new();
        for (field, value) in self.layout.definition.partitioning.iter().zip(partition) {
            if folders.len() < LONGEST_FOLDERS {
                let value = plain(&partition_text(&field.transform, value));
                folders += &format!("{}={}/", plain(&field.name), value.trim_end_matches('.'));
            }
        }
        self.layout.folder.clone() + &folders
    }
}

impl OpenFile {
    async fn write(&mut self, layout: &Layout, rows: &RecordBatch) -> Result<()> {
        for (column, array) in layout.stored_columns.iter().zip(rows.columns()) {
            self.nans.add(column, array)?;
        }
        let limits = &layout.properties;
        let mut done = 0;
        while done < rows.num_rows() {
            let part = rows.slice(done, (rows.num_rows() - done).min(limits.row_group_rows - self.row_group.rows));
            done += part.num_rows();
            self.row_group.encode(part.columns()).await?;
            if self.row_group.size() >= limits.row_group_bytes || self.row_group.rows >= limits.row_group_rows {
                let full = std::mem::replace(&mut self.row_group, RowGroupEncoder::new(&layout.encoding));
                self.writer.write_row_group(full.finish()?).await?;
            }
        }
        Ok(())
    }

    async fn close(mut self, layout: Arc<Layout>) -> Result<ContentFile> {
        if self.row_group.rows > 0 {
            self.writer.write_row_group(self.row_group.finish()?).await?;
        }
        let (file, footer) = self.writer.close().await?;
        let definition = &layout.definition;
        Ok(ContentFile {
            spec_id: definition.history.current_spec_id,
            partition: self.partition.iter().map(Literal::of).collect(),
            sort_order_id: layout.sort_order_id,
            stats: column_stats(definition, &footer, &self.nans),
            ..file
        })
    }
}
