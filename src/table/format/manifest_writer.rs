//! Writing a manifest.
//!
//! The iceberg crate's encoder stores a UUID as text, and writes Avro schemas that Java refuses when a partition
//! field has a name like `a.b`, or when two have the same decimal or fixed type.

use std::collections::HashSet;

use apache_avro::types::Value as Avro;
use iceberg::spec::{ByteBuf, FieldSummary, ManifestContentType, ManifestFile, UNASSIGNED_SEQUENCE_NUMBER};
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::arrow::arrow_type;
use super::avro::{Record, container};
use super::content_file::ContentFile;
use super::file_stats::ColumnStats;
use super::literal::Literal;
use super::metrics::is_safe_range;
use super::transform::result_type;
use crate::error::{Error, Result};
use crate::evolve::model::{PartitionField, Schema, Spec, Type};
use crate::table::io::FileAccess;

/// Format 1 requires a block size, which nothing uses.
const BLOCK_SIZE: i64 = 64 << 20;

/// The status of a manifest entry: what a snapshot did with its file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EntryStatus {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

type Statistic = fn(ColumnStats<&[u8]>) -> Option<Avro>;
type ManifestEntry<'a> = (EntryStatus, &'a ContentFile);

/// Writes the manifests of one snapshot, for files of one partition spec.
pub(crate) struct ManifestWriter<'a> {
    pub format_version: u8,
    pub snapshot_id: i64,
    pub content: ManifestContentType,
    pub spec: &'a Spec,
    /// A schema that has the spec's sources, and its ID.
    pub schema: (i32, &'a Schema),
}

impl ManifestWriter<'_> {
    /// Writes the manifest, and gives its entry for the manifest list, but for the sequence numbers that the list
    /// assigns.
    pub async fn write(
        &self,
        files: &FileAccess,
        location: String,
        entries: &[ManifestEntry<'_>],
    ) -> Result<ManifestFile> {
        let types = self.partition_types();
        let (schema_id, schema) = self.schema;
        let metadata = [
            ("schema", schema.to_json(schema_id)),
            ("schema-id", schema_id.to_string().into()),
            ("partition-spec", json!(self.spec.fields).to_string().into()),
            ("partition-spec-id", self.spec.id.to_string().into()),
            ("format-version", self.format_version.to_string().into()),
            ("content", if self.content == ManifestContentType::Data { "data" } else { "deletes" }.into()),
        ];
        let bytes = container(&self.entry_record(&types), metadata, entries)
            .map_err(|error| Error::Invalid(format!("Cannot write the manifest {location}: {error}")))?;
        let manifest_length = bytes.len() as i64;
        files.write(&location, bytes.into()).await?;

        let with = |status| entries.iter().filter(move |entry| entry.0 == status).map(|entry| entry.1);
        let count = |status| Some(with(status).count() as u32);
        let rows = |status| Some(with(status).map(|file| file.record_count).sum());
        let oldest =
            entries.iter().filter(|entry| entry.0 != EntryStatus::Deleted).filter_map(own_sequence_number).min();
        Ok(ManifestFile {
            manifest_path: location,
            manifest_length,
            partition_spec_id: self.spec.id,
            content: self.content,
            sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            min_sequence_number: oldest.unwrap_or(UNASSIGNED_SEQUENCE_NUMBER),
            added_snapshot_id: self.snapshot_id,
            added_files_count: count(EntryStatus::Added),
            existing_files_count: count(EntryStatus::Existing),
            deleted_files_count: count(EntryStatus::Deleted),
            added_rows_count: rows(EntryStatus::Added),
            existing_rows_count: rows(EntryStatus::Existing),
            deleted_rows_count: rows(EntryStatus::Deleted),
            partitions: summaries(&types, entries),
            key_metadata: None,
            first_row_id: None,
        })
    }

    fn partition_types(&self) -> Vec<Type> {
        let ty = |field: &PartitionField| {
            // Without a source or its type, every value is null.
            let source = self.schema.1.field(field.source_id).map(|source| &source.ty);
            result_type(&field.transform, source.filter(|ty| **ty != Type::Unknown).unwrap_or(&Type::Int))
        };
        self.spec.fields.iter().map(ty).collect()
    }

    fn entry_record<'f>(&self, types: &[Type]) -> Record<ManifestEntry<'f>> {
        let ours = self.snapshot_id;
        let snapshot_id = move |(status, file): &ManifestEntry| match status {
            EntryStatus::Existing => Avro::Long(file.snapshot_id),
            _ => Avro::Long(ours),
        };
        // A new file inherits its sequence numbers from the manifest list, unless its rows are older than it is.
        let unless_new = |(status, file): &ManifestEntry<'f>| (*status != EntryStatus::Added).then_some(*file);
        let record =
            Record::new("manifest_entry").field(0, "status", "int", |entry: &ManifestEntry| Avro::Int(entry.0 as i32));
        let record = match self.format_version {
            1 => record.field(1, "snapshot_id", "long", snapshot_id),
            _ => record
                .optional(1, "snapshot_id", "long", move |entry| Some(snapshot_id(entry)))
                .optional(3, "sequence_number", "long", |entry: &ManifestEntry| {
                    Some(own_sequence_number(entry)?.into())
                })
                .optional(4, "file_sequence_number", "long", move |entry| {
                    Some(unless_new(entry)?.file_sequence_number?.into())
                }),
        };
        record.nested(2, "data_file", self.file_record(types), |entry| entry.1)
    }

    fn file_record(&self, types: &[Type]) -> Record<ContentFile> {
        let long = |count: u64| Avro::Long(count as i64);
        let list = |id: i32, items: &str| json!({"type": "array", "items": items, "element-id": id});
        let mut record = Record::<ContentFile>::new("r2");
        if self.format_version > 1 {
            record = record.field(134, "content", "int", |file| Avro::Int(file.content as i32));
        }
        record = record
            .field(100, "file_path", "string", |file| file.file_path.as_str().into())
            .field(101, "file_format", "string", |file| file.file_format.iter().join("").to_uppercase().into())
            .nested(102, "partition", self.partition_record(types), |file| &file.partition)
            .field(103, "record_count", "long", move |file| long(file.record_count))
            .field(104, "file_size_in_bytes", "long", move |file| long(file.file_size_in_bytes));
        if self.format_version == 1 {
            record = record.field(105, "block_size_in_bytes", "long", |_| BLOCK_SIZE.into());
        }
        let statistics: [(_, _, _, _, Statistic); 6] = [
            (108, "column_sizes", 117, "long", |of| Some(Avro::Long(of.size? as i64))),
            (109, "value_counts", 119, "long", |of| Some(Avro::Long(of.values? as i64))),
            (110, "null_value_counts", 121, "long", |of| Some(Avro::Long(of.nulls? as i64))),
            (137, "nan_value_counts", 138, "long", |of| Some(Avro::Long(of.nans? as i64))),
            (125, "lower_bounds", 126, "bytes", |of| Some(Avro::Bytes(of.lower?.into()))),
            (128, "upper_bounds", 129, "bytes", |of| Some(Avro::Bytes(of.upper?.into()))),
        ];
        for (id, name, key, ty, statistic) in statistics {
            let pair = Record::<(i32, Avro)>::new(format!("k{key}_v{}", key + 1))
                .field(key, "key", "int", |pair| pair.0.into())
                .field(key + 1, "value", ty, |pair| pair.1.clone());
            let map = json!({"type": "array", "logicalType": "map", "items": pair.schema()});
            record = record.optional(id, name, map, move |file| {
                let pairs = file.stats.iter().filter_map(|(id, stats)| Some(pair.encode(&(id, statistic(stats)?))));
                Some(Avro::Array(pairs.collect()))
            });
        }
        record = record.optional(131, "key_metadata", "bytes", |_| None).optional(
            132,
            "split_offsets",
            list(133, "long"),
            |file| array(&file.split_offsets),
        );
        if self.format_version > 1 {
            record = record.optional(135, "equality_ids", list(136, "int"), |file| array(&file.equality_ids));
        }
        record = record.optional(140, "sort_order_id", "int", |file| file.sort_order_id.map(Avro::Int));
        if self.format_version > 2 {
            record = record.optional(142, "first_row_id", "long", |file| file.first_row_id.map(Avro::Long));
        }
        if self.content == ManifestContentType::Deletes {
            record = record
                .optional(143, "referenced_data_file", "string", |file| {
                    file.referenced_data_file.clone().map(Avro::String)
                })
                .optional(144, "content_offset", "long", move |file| file.content_offset.map(long))
                .optional(145, "content_size_in_bytes", "long", move |file| file.content_size_in_bytes.map(long));
        }
        record
    }

    fn partition_record(&self, types: &[Type]) -> Record<Vec<Literal>> {
        let mut record = Record::<Vec<Literal>>::new("r102");
        let mut taken = HashSet::new();
        for (position, (field, ty)) in self.spec.fields.iter().zip(types.iter().cloned()).enumerate() {
            let name = avro_name(field, &mut taken);
            let schema = avro_type(&ty, field.field_id);
            record = record.optional(field.field_id, name, schema, move |values| avro_value(&values[position], &ty));
        }
        record
    }
}

fn own_sequence_number((status, file): &ManifestEntry) -> Option<i64> {
    (*status != EntryStatus::Added || file.sequence_number > 0).then_some(file.sequence_number)
}

fn array<T: Copy + Into<Avro>>(items: &[T]) -> Option<Avro> {
    (!items.is_empty()).then(|| Avro::Array(items.iter().map(|item| (*item).into()).collect()))
}

/// The range of each partition field, for the manifest list, if all readers will agree on it.
fn summaries(types: &[Type], entries: &[ManifestEntry]) -> Option<Vec<FieldSummary>> {
    let summary = |(position, ty): (usize, &Type)| {
        let arrow = arrow_type(ty);
        let values = entries.iter().map(|(_, file)| &file.partition[position]);
        let is_nan = |value: &Literal| matches!(value, Literal::Double(bits) if f64::from_bits(*bits).is_nan());
        let ordered = values.clone().filter(|value| **value != Literal::Null && !is_nan(value));
        let range = ordered.minmax_by_key(|value| value.typed(&arrow)).into_option();
        range.is_none_or(|(lowest, highest)| is_safe_range(ty, lowest, highest)).then(|| FieldSummary {
            contains_null: values.clone().contains(&Literal::Null),
            contains_nan: Some(values.clone().any(is_nan)),
            lower_bound: range.map(|(lowest, _)| ByteBuf::from(lowest.to_bound(&arrow))),
            upper_bound: range.map(|(_, highest)| ByteBuf::from(highest.to_bound(&arrow))),
        })
    };
    types.iter().enumerate().map(summary).collect()
}

/// A value of the type that [`avro_type`] gives. One that does not fit fails the encoder's check.
fn avro_value(value: &Literal, ty: &Type) -> Option<Avro> {
    // Another writer may have spelled it otherwise, such as a UUID as text.
    let value = value.typed(&arrow_type(ty)).map_or_else(|| value.clone(), |typed| Literal::of(&typed));
    Some(match (value, ty) {
        (Literal::Null, _) => return None,
        (Literal::Boolean(value), _) => value.into(),
        (Literal::Long(value), Type::Int | Type::Date) => value.try_into().map_or(Avro::Long(value), Avro::Int),
        (Literal::Long(value), _) => value.into(),
        (Literal::Double(bits), Type::Float) => (f64::from_bits(bits) as f32).into(),
        (Literal::Double(bits), _) => f64::from_bits(bits).into(),
        (Literal::Decimal(value), _) => {
            let size = if let Type::Decimal { precision, .. } = ty { decimal_size(*precision) } else { 16 };
            Avro::Fixed(size, value.to_be_bytes()[16 - size..].into())
        }
        (Literal::Bytes(bytes), Type::String) => String::from_utf8_lossy(&bytes).into_owned().into(),
        (Literal::Bytes(bytes), Type::Uuid) => Avro::Fixed(bytes.len(), bytes),
        (Literal::Bytes(bytes), _) => Avro::Bytes(bytes),
    })
}

/// The Avro name of a partition field. Readers go by field ID, so the name need only be valid and unique.
fn avro_name(field: &PartitionField, taken: &mut HashSet<String>) -> String {
    let escape = |(position, letter): (usize, char)| match letter {
        '0'..='9' if position == 0 => format!("_{letter}"),
        _ if letter.is_ascii_alphanumeric() || letter == '_' => letter.into(),
        _ => format!("_x{:X}", u32::from(letter)),
    };
    let mut name: String = field.name.chars().enumerate().map(escape).collect();
    while name.is_empty() || !taken.insert(name.clone()) {
        name.push('_');
    }
    name
}

fn avro_type(ty: &Type, field_id: i32) -> Json {
    let name = format!("fixed_{field_id}");
    let timestamp =
        |unit, utc| json!({"type": "long", "logicalType": format!("timestamp-{unit}"), "adjust-to-utc": utc});
    match ty {
        Type::Boolean | Type::Int | Type::Long | Type::Float | Type::Double | Type::String => json!(ty),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp | Type::Timestamptz => timestamp("micros", *ty == Type::Timestamptz),
        Type::TimestampNs | Type::TimestamptzNs => timestamp("nanos", *ty == Type::TimestamptzNs),
        Type::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        Type::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_size(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        // Also for FIXED. Iceberg Java expects a length before it, and this is the valid Avro that has one.
        _ => json!("bytes"),
    }
}

/// The fewest bytes that hold this many digits and a sign.
fn decimal_size(precision: u8) -> usize {
    (10u128.pow(precision.into()).ilog2() as usize + 2).div_ceil(8)
}
