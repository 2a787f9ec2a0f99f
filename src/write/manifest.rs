//! Encoding the manifest of an append.
//!
//! The iceberg crate's encoder stores a UUID as text, and writes Avro schemas that Java refuses when a partition
//! field has a name like `a.b`, or when two have the same decimal or fixed type.

use std::collections::HashSet;
use std::io::Write;

use flate2::{Compression, write::DeflateEncoder};
use iceberg::spec::{ByteBuf, FieldSummary};
use itertools::Itertools;
use serde_json::{Value, json};

use super::data_files::NewFile;
use super::metrics::is_safe_range;
use crate::model::{Definition, PartitionField, Type};
use crate::scan::{ColumnStats, Stored, arrow_type};

const ADDED: i64 = 1;
const DATA: i64 = 0;
/// Format 1 requires a block size, which nothing uses.
const BLOCK_SIZE: i64 = 64 << 20;

type Statistic<T> = fn(&ColumnStats) -> Option<&T>;

/// The files of one `INSERT`, and how they were written.
pub(super) struct Addition<'a> {
    pub files: &'a [NewFile],
    /// The table when they were written.
    pub definition: &'a Definition,
    pub partition_types: Vec<Type>,
    pub sort_order_id: Option<i32>,
}

impl Addition<'_> {
    pub fn encode(&self, format_version: u8, snapshot_id: i64) -> Vec<u8> {
        let Definition { schema, partitioning, history, .. } = self.definition;
        let header = [
            ("avro.schema", self.avro_schema(format_version).to_string().into_bytes()),
            ("avro.codec", "deflate".into()),
            ("schema", schema.to_json(history.current_schema_id)),
            ("schema-id", history.current_schema_id.to_string().into()),
            ("partition-spec", json!(partitioning).to_string().into()),
            ("partition-spec-id", history.current_spec_id.to_string().into()),
            ("format-version", format_version.to_string().into()),
            ("content", "data".into()),
        ];
        let mut entries = Avro::default();
        self.files.iter().for_each(|file| self.entry(&mut entries, file, format_version, snapshot_id));
        let mut block = DeflateEncoder::new(vec![], Compression::default());
        let block = block.write_all(&entries.0).and_then(|()| block.finish()).expect("memory takes any write");

        let (mut file, sync_marker) = (Avro(b"Obj\x01".into()), rand::random::<[u8; 16]>());
        file.array(&header, |file, (key, value)| file.bytes(key.as_bytes()).bytes(value));
        file.raw(&sync_marker).long(self.files.len() as i64).bytes(&block).raw(&sync_marker);
        file.0
    }

    /// The range of each partition field, for the manifest list, if all readers will agree on it.
    pub fn summaries(&self) -> Option<Vec<FieldSummary>> {
        let summary = |(position, ty): (usize, &Type)| {
            let (arrow, values) = (arrow_type(ty), self.files.iter().map(|file| &file.partition[position]));
            let is_nan = |value: &Stored| matches!(value, Stored::Double(bits) if f64::from_bits(*bits).is_nan());
            let ordered = values.clone().filter(|value| **value != Stored::Null && !is_nan(value));
            let range = ordered.minmax_by_key(|value| value.typed(&arrow)).into_option();
            range.is_none_or(|(lowest, highest)| is_safe_range(ty, lowest, highest)).then(|| FieldSummary {
                contains_null: values.clone().contains(&Stored::Null),
                contains_nan: Some(values.clone().any(is_nan)),
                lower_bound: range.map(|(lowest, _)| ByteBuf::from(lowest.to_bound(&arrow))),
                upper_bound: range.map(|(_, highest)| ByteBuf::from(highest.to_bound(&arrow))),
            })
        };
        self.partition_types.iter().enumerate().map(summary).collect()
    }

    /// Must list the fields that [`Self::entry`] writes, in its order.
    fn avro_schema(&self, format_version: u8) -> Value {
        let field = |id: i32, name: &str, ty: Value| json!({"name": name, "type": ty, "field-id": id});
        let optional = |id: i32, name: &str, ty: Value| json!({"name": name, "type": ["null", ty], "default": null, "field-id": id});
        let record = |name: &str, fields: Vec<Value>| json!({"type": "record", "name": name, "fields": fields});
        let map = |id, name, key: i32, ty: &str| {
            let pair = vec![field(key, "key", json!("int")), field(key + 1, "value", json!(ty))];
            let items = record(&format!("k{key}_v{}", key + 1), pair);
            optional(id, name, json!({"type": "array", "logicalType": "map", "items": items}))
        };
        let mut taken = HashSet::new();
        let partition = (self.definition.partitioning.iter().zip(&self.partition_types))
            .map(|(field, ty)| optional(field.field_id, &avro_name(field, &mut taken), avro_type(ty, field.field_id)));

        let (is_first, is_later) = (format_version == 1, format_version > 1);
        let file = [
            (is_later, field(134, "content", json!("int"))),
            (true, field(100, "file_path", json!("string"))),
            (true, field(101, "file_format", json!("string"))),
            (true, field(102, "partition", record("r102", partition.collect()))),
            (true, field(103, "record_count", json!("long"))),
            (true, field(104, "file_size_in_bytes", json!("long"))),
            (is_first, field(105, "block_size_in_bytes", json!("long"))),
            (true, map(108, "column_sizes", 117, "long")),
            (true, map(109, "value_counts", 119, "long")),
            (true, map(110, "null_value_counts", 121, "long")),
            (true, map(137, "nan_value_counts", 138, "long")),
            (true, map(125, "lower_bounds", 126, "bytes")),
            (true, map(128, "upper_bounds", 129, "bytes")),
            (true, optional(131, "key_metadata", json!("bytes"))),
            (true, optional(132, "split_offsets", json!({"type": "array", "items": "long", "element-id": 133}))),
            (is_later, optional(135, "equality_ids", json!({"type": "array", "items": "int", "element-id": 136}))),
            (true, optional(140, "sort_order_id", json!("int"))),
        ];
        let present =
            |fields: &[(bool, Value)]| fields.iter().filter(|field| field.0).map(|field| field.1.clone()).collect();
        let entry = [
            (true, field(0, "status", json!("int"))),
            (is_first, field(1, "snapshot_id", json!("long"))),
            (is_later, optional(1, "snapshot_id", json!("long"))),
            (is_later, optional(3, "sequence_number", json!("long"))),
            (is_later, optional(4, "file_sequence_number", json!("long"))),
            (true, field(2, "data_file", record("r2", present(&file)))),
        ];
        record("manifest_entry", present(&entry))
    }

    fn entry(&self, out: &mut Avro, file: &NewFile, format_version: u8, snapshot_id: i64) {
        out.long(ADDED);
        match format_version {
            1 => out.long(snapshot_id),
            // The sequence numbers are inherited from the manifest list.
            _ => out.some().long(snapshot_id).null().null().long(DATA),
        };
        out.bytes(file.location.as_bytes()).bytes(b"PARQUET");
        file.partition.iter().zip(&self.partition_types).for_each(|(value, ty)| out.partition_value(value, ty));
        out.long(file.rows as i64).long(file.size as i64);
        if format_version == 1 {
            out.long(BLOCK_SIZE);
        }
        let counts: [Statistic<u64>; 4] =
            [|of| of.size.as_ref(), |of| of.values.as_ref(), |of| of.nulls.as_ref(), |of| of.nans.as_ref()];
        for count in counts {
            let pairs = file.stats.iter().filter_map(|(id, stats)| Some((*id, count(stats)?))).collect_vec();
            out.some().array(&pairs, |out, (id, count)| out.long((*id).into()).long(**count as i64));
        }
        let bounds: [Statistic<[u8]>; 2] = [|of| of.lower.as_deref(), |of| of.upper.as_deref()];
        for bound in bounds {
            let pairs = file.stats.iter().filter_map(|(id, stats)| Some((*id, bound(stats)?))).collect_vec();
            out.some().array(&pairs, |out, (id, bound)| out.long((*id).into()).bytes(bound));
        }
        out.null().some().array(&file.split_offsets, |out, offset| out.long(*offset));
        if format_version > 1 {
            out.null();
        }
        match self.sort_order_id {
            Some(id) => out.some().long(id.into()),
            None => out.null(),
        };
    }
}

/// Readers go by field ID, so the name need only be valid and unique.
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

fn avro_type(ty: &Type, field_id: i32) -> Value {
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

#[derive(Default)]
struct Avro(Vec<u8>);

impl Avro {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    fn long(&mut self, value: i64) -> &mut Self {
        let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.raw(&[zigzag as u8])
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.long(bytes.len() as i64).raw(bytes)
    }

    /// An optional field without a value.
    fn null(&mut self) -> &mut Self {
        self.long(0)
    }

    /// An optional field, whose value follows.
    fn some(&mut self) -> &mut Self {
        self.long(1)
    }

    fn array<T>(&mut self, items: &[T], write: impl for<'a> Fn(&'a mut Self, &T) -> &'a mut Self) {
        if !items.is_empty() {
            items.iter().fold(self.long(items.len() as i64), write);
        }
        self.long(0);
    }

    fn partition_value(&mut self, value: &Stored, ty: &Type) {
        match (value, ty) {
            (Stored::Null, _) => self.null(),
            (Stored::Long(value), _) => self.some().long(*value),
            (Stored::Decimal(value), Type::Decimal { precision, .. }) => {
                self.some().raw(&value.to_be_bytes()[16 - decimal_size(*precision)..])
            }
            (Stored::Bytes(bytes), Type::String | Type::Binary | Type::Fixed(_)) => self.some().bytes(bytes),
            _ => self.some().raw(&value.to_bound(&arrow_type(ty))),
        };
    }
}
