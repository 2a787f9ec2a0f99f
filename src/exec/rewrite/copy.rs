//! Rewriting a file by encoding only the columns that change. The chunks of all others are copied as they are.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::parquet::arrow::arrow_writer::ArrowColumnChunk;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use datafusion::parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};
use futures::future::{OptionFuture, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::input::{InputFile, id_of};
use super::pass::{Output, Pass};
use super::stand_ins::StandIns;
use crate::error::{Error, Result};
use crate::exec::write::{Layout, ParquetWriter, RowGroupEncoder, WriteProperties, write_deletes};
use crate::progress::FileProgress;
use crate::table::format::{ContentFile, NanCounts, column_stats};
use crate::table::io::{Original, in_parallel};

/// The number of row groups of one file that are encoded at a time.
const GROUPS_AHEAD: usize = 4;

/// Rewrites a file by copying its unchanged chunks. The file must have field IDs and stay in its partition.
///
/// Gives the pass that has counted its rows. With it come the new file and, if rows are deleted, its delete file.
pub(super) async fn rewrite(
    source: &Arc<InputFile>,
    progress: FileProgress,
) -> Result<(Arc<Pass>, Result<Vec<ContentFile>>)> {
    let table = source.setup.table();
    let location = table.metadata.new_data_location(&source.setup.after, &source.partition_folders());
    let mut original = table.files.original(&source.file().file_path, &location)?;
    loop {
        let pass = Pass::new(source, Output::Changed, progress.clone())?;
        match write(source, &pass, &original, &location).await {
            // The next attempt replaces whatever the store has made.
            Err(Error::Unsupported(_)) if original.is_copied_in_store() => original = original.fetched(),
            files => return Ok((pass, files)),
        }
    }
}

async fn write(
    source: &Arc<InputFile>,
    pass: &Arc<Pass>,
    original: &Original,
    location: &str,
) -> Result<Vec<ContentFile>> {
    let setup = &source.setup;
    let footer = source.parquet.whole_footer().await?;
    let layout = (!pass.written.is_empty()).then(|| pass.layout(false).map(Arc::new)).transpose()?;
    let (schema, copied) = new_schema(source, pass, &footer, layout.as_deref())?;
    let old = footer.file_metadata().schema_descr();
    let leaves = (0..old.num_columns()).filter(|leaf| copied.contains(&old.get_column_root_idx(*leaf))).collect_vec();
    let _memory = setup.reserve(memory(pass, &footer)).await?;

    let properties = WriteProperties::of(&setup.after)?.parquet;
    let files = &setup.table().files;
    let mut writer = ParquetWriter::create(files, location.into(), schema.root_schema_ptr(), properties).await?;
    let groups = row_groups(&footer);
    let shared = (source.clone(), pass.clone(), layout.clone());
    let encode = move |group| in_parallel(encode(shared.clone(), group));
    let mut encoded = stream::iter(groups.clone()).map(encode).buffered(GROUPS_AHEAD).boxed();
    let mut nans = NanCounts::default();
    for (group, _) in groups {
        let copies = leaves.iter().zip(schema.columns()).map(async |(leaf, column)| {
            check_extent(source.file(), footer.row_group(group).column(*leaf))?;
            let bloom_filter = source.parquet.bloom_filter(group, *leaf).await?;
            Result::<_>::Ok(ColumnCloseResult { bloom_filter, ..describe(&footer, group, *leaf, column.clone())? })
        });
        let copies = try_join_all(copies.collect_vec()).await?;
        let chunks = async {
            let (mut chunks, more) = encoded.try_next().await?.unwrap_or_default();
            nans.merge(more);
            // A file has an offset index for every chunk, or for none.
            for chunk in chunks.iter_mut().map(ArrowColumnChunk::close_mut).filter(|_| footer.offset_index().is_none())
            {
                chunk.offset_index = None;
                chunk.column_index = None;
            }
            Ok(chunks)
        };
        writer.splice_row_group(original, copies, chunks).await?;
    }

    let ((mut new, new_footer), deletes) = close(source, writer, location).await?;
    let encoded_stats = layout.map(|layout| column_stats(&layout.definition, &new_footer, &nans)).unwrap_or_default();
    let copied_ids: HashSet<_> = leaves.iter().filter_map(|leaf| id_of(old.column(*leaf).self_type())).collect();
    let copied_stats = source.file().stats.iter().filter(|(id, _)| copied_ids.contains(id));
    new.stats = encoded_stats.iter().chain(copied_stats).collect();
    Ok([source.succeeded_by(new)].into_iter().chain(deletes).collect())
}

/// Closes the new file, and meanwhile carries the deletes over to it. The old ones name another file, or are older than
/// this one, so none of them will apply.
async fn close(
    source: &InputFile,
    writer: ParquetWriter,
    location: &str,
) -> Result<((ContentFile, ParquetMetaData), Option<ContentFile>)> {
    let files = &source.setup.table().files;
    let deleted = source.deleted().await?;
    let deletes = (!deleted.is_empty()).then(|| write_deletes(files, &source.setup.after, location, deleted));
    let (closed, deletes) = futures::join!(writer.close(), OptionFuture::from(deletes));
    let ContentFile { spec_id, partition, .. } = source.file();
    let deletes =
        deletes.transpose()?.map(|file| ContentFile { spec_id: *spec_id, partition: partition.clone(), ..file });
    if let (Err(_), Some(unused)) = (&closed, &deletes) {
        // One that stays is an orphan with the table's mark.
        let _ = files.delete(&unused.file_path).await;
    }
    Ok((closed?, deletes))
}

/// The rough memory that the file's rewrite holds.
fn memory(pass: &Pass, footer: &ParquetMetaData) -> u64 {
    let read_ids = pass.read_ids();
    let is_read =
        |chunk: &&ColumnChunkMetaData| id_of(chunk.column_descr().self_type()).is_some_and(|id| read_ids.contains(&id));
    let read_bytes = footer.row_groups().iter().map(|group| {
        group.columns().iter().filter(is_read).map(|chunk| chunk.compressed_size().max(0) as u64).sum::<u64>()
    });
    ParquetWriter::MEMORY + 3 * read_bytes.max().unwrap_or(0) * footer.num_row_groups().min(GROUPS_AHEAD) as u64
}

/// The index of a row group, and the positions of its rows.
type RowGroup = (usize, Range<u64>);

/// The row groups that have rows.
fn row_groups(footer: &ParquetMetaData) -> Vec<RowGroup> {
    let positions = footer.row_groups().iter().scan(0, |next: &mut u64, group| {
        let start = *next;
        *next = start.saturating_add(group.num_rows().max(0) as u64);
        Some(start..*next)
    });
    positions.enumerate().filter(|(_, rows)| !rows.is_empty()).collect()
}

async fn encode(
    (source, pass, layout): (Arc<InputFile>, Arc<Pass>, Option<Arc<Layout>>),
    (group, positions): RowGroup,
) -> Result<(Vec<ArrowColumnChunk>, NanCounts)> {
    let Some(layout) = layout else { return Ok(Default::default()) };
    let mut encoder = RowGroupEncoder::new(&layout.encoding);
    let mut stand_ins = StandIns::new(positions, source.deleted().await?);
    let mut nans = NanCounts::default();
    let mut write = |stored: &[ArrayRef]| {
        layout.stored_columns.iter().zip(stored).try_for_each(|(column, values)| nans.add(column, values))?;
        encoder.encode_here(stored)
    };
    let mut rows = pass.rows(group..group + 1).await?;
    while let Some(columns) = rows.try_next().await? {
        stand_ins.around(&layout.to_stored(&columns)?, &mut write)?;
    }
    // The whole row group is deleted.
    if !stand_ins.is_done() {
        stand_ins.around(&layout.to_stored(&first_live_rows(&source, &pass).await?)?, &mut write)?;
    }
    Ok((encoder.finish()?, nans))
}

/// What `pass` makes of the file's first live rows, which it does not count again.
async fn first_live_rows(source: &Arc<InputFile>, pass: &Pass) -> Result<Vec<ArrayRef>> {
    let apart = Pass::new(source, Output::Changed, FileProgress::default())?;
    let rows = apart.all_rows().await?.try_next().await;
    apart.assigner.stats().failures.iter().for_each(|failure| pass.assigner.stats().fail(failure.clone()));
    Ok(rows?.unwrap_or_default())
}

/// The new file's schema: the columns that are copied, and then those that are encoded. Also gives the old places of
/// the former.
fn new_schema(
    source: &InputFile,
    pass: &Pass,
    footer: &ParquetMetaData,
    layout: Option<&Layout>,
) -> Result<(SchemaDescriptor, HashSet<usize>)> {
    let mut fields = vec![];
    let mut copied = HashSet::new();
    let written: HashSet<_> = pass.written.iter().map(|column| column.id).collect();
    let known: HashMap<_, _> = source.setup.union.columns.iter().map(|column| (column.id, column)).collect();
    let changes = source.changes();
    for (place, field) in footer.file_metadata().schema_descr().root_schema().get_fields().iter().enumerate() {
        let Some(id) = id_of(field).filter(|id| !written.contains(id)) else { continue };
        let column = known.get(&id).copied();
        if !column.map_or_else(|| source.has_purged_under(id), &changes) {
            // Once no schema has a field, only the files tell a purge its name.
            let suffix = format!("_dropped_{id}");
            let stray = || format!("{}{suffix}", field.name().trim_end_matches(&suffix));
            fields.push(renamed(field, &column.map_or_else(stray, |column| column.name.clone()))?);
            copied.insert(place);
        }
    }
    fields.extend(
        layout.into_iter().flat_map(|layout| layout.encoding.parquet_schema.root_schema().get_fields().to_vec()),
    );
    Ok((SchemaDescriptor::new(Type::group_type_builder("table").with_fields(fields).build()?.into()), copied))
}

fn renamed(field: &TypePtr, name: &str) -> Result<TypePtr> {
    let info = field.get_basic_info();
    let built = match &**field {
        _ if info.name() == name => return Ok(field.clone()),
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(name, *physical_type)
                .with_length(*type_length)
                .with_scale(*scale)
                .with_precision(*precision)
                .with_repetition(info.repetition())
                .with_converted_type(info.converted_type())
                .with_logical_type(info.logical_type_ref().cloned())
                .with_id(id_of(field))
                .build()
        }
        Type::GroupType { fields, .. } => Type::group_type_builder(name)
            .with_fields(fields.clone())
            .with_repetition(info.repetition())
            .with_converted_type(info.converted_type())
            .with_logical_type(info.logical_type_ref().cloned())
            .with_id(id_of(field))
            .build(),
    };
    Ok(built?.into())
}

/// Refuses a chunk that lies outside its file. Nothing decodes a copied chunk, so nothing else would notice.
fn check_extent(file: &ContentFile, chunk: &ColumnChunkMetaData) -> Result<()> {
    let is_within =
        |offset: i64| u64::try_from(offset).is_ok_and(|offset| offset <= file.file_size_in_bytes.max(1 << 32));
    if is_within(chunk.data_page_offset()) && is_within(chunk.compressed_size()) {
        return Ok(());
    }
    Err(Error::Damaged { location: file.file_path.clone(), message: "its footer points past its end".into() })
}

/// The footer's description of a chunk, restated for the same chunk as `column` of another file.
fn describe(footer: &ParquetMetaData, group: usize, leaf: usize, column: ColumnDescPtr) -> Result<ColumnCloseResult> {
    let old = footer.row_group(group).column(leaf);
    // Some writers put a 0 where there is no dictionary.
    let dictionary = old.dictionary_page_offset().filter(|offset| (1..old.data_page_offset()).contains(offset));
    let mut new = ColumnChunkMetaData::builder(column)
        .set_compression(old.compression())
        .set_encodings_mask(*old.encodings_mask())
        .set_total_compressed_size(old.compressed_size())
        .set_total_uncompressed_size(old.uncompressed_size())
        .set_num_values(old.num_values())
        .set_data_page_offset(old.data_page_offset())
        .set_dictionary_page_offset(dictionary)
        .set_unencoded_byte_array_data_bytes(old.unencoded_byte_array_data_bytes())
        .set_repetition_level_histogram(old.repetition_level_histogram().cloned())
        .set_definition_level_histogram(old.definition_level_histogram().cloned());
    if let Some(statistics) = old.statistics() {
        new = new.set_statistics(statistics.clone());
    }
    if let Some(statistics) = old.geo_statistics() {
        new = new.set_geo_statistics(Box::new(statistics.clone()));
    }
    // Java prunes by a dictionary only if these say that every page uses it.
    if let Some(encodings) = old.page_encoding_stats() {
        new = new.set_page_encoding_stats(encodings.clone());
    }
    let offset_index = footer.offset_index().and_then(|index| index.get(group)?.get(leaf)).cloned();
    let column_index = footer.column_index().and_then(|index| index.get(group)?.get(leaf));
    Ok(ColumnCloseResult {
        bytes_written: old.compressed_size() as u64,
        rows_written: footer.row_group(group).num_rows() as u64,
        metadata: new.build()?,
        bloom_filter: None,
        column_index: column_index
            .filter(|it| offset_index.is_some() && !matches!(it, ColumnIndexMetaData::NONE))
            .cloned(),
        offset_index,
    })
}
