//! The metadata table `t$files`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BinaryArray, Int32Array, Int64Array, ListArray, MapArray, StringArray, StructArray,
    new_empty_array, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::metadata_tables::columns;
use super::table::IcebergTable;
use crate::error::Result;
use crate::evolve::model::{Column, Type};
use crate::exec::scan::TableReader;
use crate::table::format::{
    CONCURRENT_READS, ColumnStats, ContentFile, Literal, Manifest, arrow_type, element_field, entries_field,
    entry_fields, manifests, result_type, struct_fields,
};

/// The fields of `partition` and `readable_metrics` have the IDs of the table's fields that they describe.
pub(super) fn file_columns(reader: &TableReader) -> Result<Vec<Column>> {
    let counts = || Type::map(Type::Int, Type::Long, true);
    let bounds = || Type::map(Type::Int, Type::Binary, true);
    let mut all = columns([
        ("content", Type::Int),
        ("file_path", Type::String),
        ("file_format", Type::String),
        ("spec_id", Type::Int),
        ("partition", Type::Struct(partition_fields(reader)?)),
        ("record_count", Type::Long),
        ("file_size_in_bytes", Type::Long),
        ("column_sizes", counts()),
        ("value_counts", counts()),
        ("null_value_counts", counts()),
        ("nan_value_counts", counts()),
        ("lower_bounds", bounds()),
        ("upper_bounds", bounds()),
        ("key_metadata", Type::Binary),
        ("split_offsets", Type::list(Type::Long, true)),
        ("equality_ids", Type::list(Type::Int, true)),
        ("sort_order_id", Type::Int),
        ("first_row_id", Type::Long),
        ("referenced_data_file", Type::String),
        ("content_offset", Type::Long),
        ("content_size_in_bytes", Type::Long),
        ("readable_metrics", Type::Struct(metrics_fields(&reader.schema.columns, ""))),
    ]);
    all.retain(|column| !matches!(&column.ty, Type::Struct(fields) if fields.is_empty()));
    Ok(all)
}

/// The partition fields of every spec, under their latest names.
fn partition_fields(reader: &TableReader) -> Result<Vec<Column>> {
    let specs = reader.table.metadata.definition().history.specs.iter().sorted_by_key(|spec| spec.id);
    let fields: BTreeMap<_, _> = specs.flat_map(|spec| &spec.fields).map(|field| (field.field_id, field)).collect();
    let mut columns = vec![];
    let mut names = HashSet::new();
    for (id, field) in fields.into_iter().rev() {
        let Some(source) = reader.field_ever(field.source_id)? else { continue };
        let name = if names.insert(&field.name) { field.name.clone() } else { format!("{}_{id}", field.name) };
        columns.push(Column { id, ..Column::new(name, result_type(&field.transform, &source.field().ty)) });
    }
    columns.reverse();
    Ok(columns)
}

fn metrics_fields(fields: &[Column], prefix: &str) -> Vec<Column> {
    let described = |field: &Column| {
        let name = format!("{prefix}{}", field.name);
        if field.ty.is_nested() {
            return metrics_fields(field.ty.children(), &format!("{name}."));
        }
        let metrics = columns([
            ("column_size", Type::Long),
            ("value_count", Type::Long),
            ("null_value_count", Type::Long),
            ("nan_value_count", Type::Long),
            ("lower_bound", field.ty.clone()),
            ("upper_bound", field.ty.clone()),
        ]);
        vec![Column { id: field.id, ..Column::new(name, Type::Struct(metrics)) }]
    };
    fields.iter().flat_map(described).sorted_by(|a, b| a.name.cmp(&b.name)).collect()
}

/// The live data files and delete files, oldest first.
pub(super) async fn files(of: &IcebergTable) -> Result<Vec<ContentFile>> {
    let Some(snapshot) = of.snapshot()? else { return Ok(vec![]) };
    let listed = manifests(&of.table, &snapshot).await?.into_iter().rev();
    let reads =
        listed.map(|listed| async move { Manifest::read_whole(&of.table, &listed).await.map(|read| read.files) });
    stream::iter(reads.collect_vec()).buffered(CONCURRENT_READS).try_concat().await
}

pub(super) fn file_values(reader: &TableReader, files: &[ContentFile], column: &Column) -> Result<ArrayRef> {
    let ints = |of: fn(&ContentFile) -> Option<i32>| Arc::new(files.iter().map(of).collect::<Int32Array>());
    let longs = |of: fn(&ContentFile) -> Option<i64>| Arc::new(files.iter().map(of).collect::<Int64Array>());
    let texts = |of: fn(&ContentFile) -> Option<String>| Arc::new(files.iter().map(of).collect::<StringArray>());
    let counts =
        |of: fn(ColumnStats<&[u8]>) -> Option<u64>| by_field::<_, Int64Array>(files, column, |stats| long(of(stats)));
    Ok(match column.name.as_str() {
        "content" => ints(|file| Some(file.content as i32)),
        "file_path" => texts(|file| Some(file.file_path.clone())),
        "file_format" => texts(|file| Some(file.file_format?.to_string().to_uppercase())),
        "spec_id" => ints(|file| Some(file.spec_id)),
        "partition" => structs(column, |field| {
            let value = |file| reader.partition(file).find(|(stored, _)| stored.field_id == field.id);
            typed(&field.ty, files.iter().map(|file| Some(value(file)?.1.clone())))
        })?,
        "record_count" => longs(|file| long(Some(file.record_count))),
        "file_size_in_bytes" => longs(|file| long(Some(file.file_size_in_bytes))),
        "column_sizes" => counts(|stats| stats.size)?,
        "value_counts" => counts(|stats| stats.values)?,
        "null_value_counts" => counts(|stats| stats.nulls)?,
        "nan_value_counts" => counts(|stats| stats.nans)?,
        "lower_bounds" => by_field::<_, BinaryArray>(files, column, |stats| stats.lower.map(Vec::from))?,
        "upper_bounds" => by_field::<_, BinaryArray>(files, column, |stats| stats.upper.map(Vec::from))?,
        "split_offsets" => lists::<_, Int64Array>(files, column, |file| &file.split_offsets)?,
        "equality_ids" => lists::<_, Int32Array>(files, column, |file| &file.equality_ids)?,
        "sort_order_id" => ints(|file| file.sort_order_id),
        "first_row_id" => longs(|file| file.first_row_id),
        "referenced_data_file" => texts(|file| file.referenced_data_file.clone()),
        "content_offset" => longs(|file| long(file.content_offset)),
        "content_size_in_bytes" => longs(|file| long(file.content_size_in_bytes)),
        "readable_metrics" => structs(column, |field| structs(field, |metric| readable(files, field.id, metric)))?,
        _ => new_null_array(&arrow_type(&column.ty), files.len()),
    })
}

fn readable(files: &[ContentFile], id: i32, metric: &Column) -> Result<ArrayRef> {
    let ty = arrow_type(&metric.ty);
    let count = |count| long(count).map(Literal::Long);
    let bound = |bound: Option<&[u8]>| Literal::from_bound(bound?, &ty);
    let value = |stats: ColumnStats<&[u8]>| match metric.name.as_str() {
        "column_size" => count(stats.size),
        "value_count" => count(stats.values),
        "null_value_count" => count(stats.nulls),
        "nan_value_count" => count(stats.nans),
        "lower_bound" => bound(stats.lower),
        _ => bound(stats.upper),
    };
    typed(&metric.ty, files.iter().map(|file| value(file.stats.get(id)?)))
}

fn long(count: Option<u64>) -> Option<i64> {
    count?.try_into().ok()
}

fn typed(ty: &Type, values: impl ExactSizeIterator<Item = Option<Literal>>) -> Result<ArrayRef> {
    let ty = arrow_type(ty);
    if values.len() == 0 {
        return Ok(new_empty_array(&ty));
    }
    if matches!(ty, DataType::Null | DataType::Struct(_)) {
        return Ok(new_null_array(&ty, values.len()));
    }
    let null = ScalarValue::try_new_null(&ty)?;
    Ok(ScalarValue::iter_to_array(
        values.map(|value| value.and_then(|value| value.typed(&ty)).unwrap_or(null.clone())),
    )?)
}

fn structs(column: &Column, values: impl Fn(&Column) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let fields = column.ty.children();
    Ok(Arc::new(StructArray::try_new(struct_fields(fields), fields.iter().map(values).try_collect()?, None)?))
}

/// An empty list is NULL.
fn lists<T: Copy, A>(files: &[ContentFile], column: &Column, of: fn(&ContentFile) -> &Vec<T>) -> Result<ArrayRef>
where
    A: FromIterator<Option<T>> + Array + 'static,
{
    let items: A = files.iter().flat_map(of).copied().map(Some).collect();
    let offsets = OffsetBuffer::from_lengths(files.iter().map(|file| of(file).len()));
    let present = files.iter().map(|file| !of(file).is_empty()).collect();
    Ok(Arc::new(ListArray::try_new(element_field(&column.ty.children()[0]), offsets, Arc::new(items), Some(present))?))
}

/// For each file, a map from field ID to one statistic.
fn by_field<T, A>(
    files: &[ContentFile],
    column: &Column,
    of: impl Fn(ColumnStats<&[u8]>) -> Option<T>,
) -> Result<ArrayRef>
where
    A: FromIterator<Option<T>> + Array + 'static,
{
    let Type::Map(entry) = &column.ty else { unreachable!("a statistic's column is a map") };
    let pairs = |file: &ContentFile| file.stats.iter().filter_map(|(id, stats)| Some((id, Some(of(stats)?)))).collect();
    let maps: Vec<Vec<_>> = files.iter().map(pairs).collect();
    let offsets = OffsetBuffer::from_lengths(maps.iter().map(Vec::len));
    let (ids, values): (Vec<_>, Vec<_>) = maps.into_iter().flatten().unzip();
    let halves: Vec<ArrayRef> = vec![Arc::new(Int32Array::from(ids)), Arc::new(A::from_iter(values))];
    let entries = StructArray::try_new(entry_fields(entry), halves, None)?;
    Ok(Arc::new(MapArray::try_new(entries_field(entry), offsets, entries, None, false)?))
}
