//! The other engine's operations that write data files or delete files.

use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, Int32Array, Int64Array, RecordBatch, StringArray, new_null_array};
use datafusion::arrow::compute::{cast, concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::parquet::arrow::ArrowWriter;
use futures::executor::block_on;
use iceberg::arrow::{RecordBatchPartitionSplitter, schema_to_arrow_schema};
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, FormatVersion, ManifestFile, ManifestListWriter,
    ManifestWriterBuilder, PartitionKey, Struct, TableMetadata,
};
use itertools::Itertools;
use serde_json::json;

use super::Context;
use super::files::{DataFile, column, data_files, has_spec_of, manifest, manifest_list, row_ids};
use crate::reading::forge::with_ids;
use crate::simulation::setup::DELETED_ROW;

/// Rewrites `main` with the columns of the current schema, as one file for each partition of the current spec.
pub(super) fn compact(cx: &mut Context) -> Option<()> {
    let (snapshot, files) = NewSnapshot::on_main(cx)?;
    replace_files(cx, snapshot, &files, "replace");
    Some(())
}

pub(super) fn delete_by_key(cx: &mut Context) -> Option<()> {
    delete_row(cx, DataContentType::EqualityDeletes)
}

pub(super) fn delete_by_position(cx: &mut Context) -> Option<()> {
    delete_row(cx, DataContentType::PositionDeletes)
}

/// Deletes its row with a delete file of this kind, or by copying the other rows if the format has no such files.
fn delete_row(cx: &mut Context, content: DataContentType) -> Option<()> {
    if cx.done.has_deleted {
        return None;
    }
    let (mut snapshot, files) = NewSnapshot::on_main(cx)?;
    let (file, position) =
        files.iter().find_map(|file| Some((file, row_ids(&file.rows).position(|id| id == DELETED_ROW)?)))?;
    let deletes = match (content, snapshot.table.format_version()) {
        (DataContentType::EqualityDeletes, FormatVersion::V2 | FormatVersion::V3) => {
            with_ids([(1, "id", Arc::new(Int32Array::from(vec![DELETED_ROW])) as _)])
        }
        (DataContentType::PositionDeletes, FormatVersion::V2) => with_ids([
            (2147483546, "file_path", Arc::new(StringArray::from(vec![file.location.clone()])) as _),
            (2147483545, "pos", Arc::new(Int64Array::from(vec![position as i64])) as _),
        ]),
        _ => {
            cx.done.has_deleted = true;
            replace_files(cx, snapshot, &files, "overwrite");
            return Some(());
        }
    };
    // As Java does, it takes the schema from the table, and not from the manifest's header.
    let spec = file.partition.spec();
    let schemas = snapshot
        .table
        .schemas_iter()
        .filter(|schema| spec.fields().iter().all(|field| schema.field_by_id(field.source_id).is_some()));
    let schema = schemas.max_by_key(|schema| schema.schema_id())?.clone();
    let partition = PartitionKey::new(spec.clone(), schema, file.partition.data().clone());
    cx.done.has_deleted = true;
    snapshot.add_file(cx, content, &partition, &deletes);
    snapshot.commit(cx, "delete");
    Some(())
}

fn replace_files(cx: &mut Context, mut snapshot: NewSnapshot, files: &[DataFile], operation: &str) {
    let schema = snapshot.table.current_schema().clone();
    let q = schema.field_id_by_name("q").unwrap();
    cx.done.has_compacted_late_file |= files.iter().any(|file| column(&file.rows, q).is_none());

    let arrow_schema: SchemaRef = schema_to_arrow_schema(&schema).unwrap().into();
    let live_rows = |file: &DataFile| {
        let is_live = row_ids(&file.rows).map(|id| Some(id != DELETED_ROW || !cx.done.has_deleted));
        let rows = filter_record_batch(&file.rows, &BooleanArray::from_iter(is_live)).unwrap();
        let fields = schema.as_struct().fields().iter().zip(arrow_schema.fields());
        let columns = fields.map(|(field, arrow_field)| match column(&rows, field.id) {
            Some(values) => cast(values, arrow_field.data_type()).unwrap(),
            None => new_null_array(arrow_field.data_type(), rows.num_rows()),
        });
        RecordBatch::try_new(arrow_schema.clone(), columns.collect()).unwrap()
    };
    let rows = concat_batches(&arrow_schema, &files.iter().map(live_rows).collect_vec()).unwrap();

    snapshot.manifests.clear();
    for (partition, rows) in partitions(&snapshot.table, rows) {
        snapshot.add_file(cx, DataContentType::Data, &partition, &rows);
    }
    snapshot.commit(cx, operation);
}

/// Splits rows by the table's current spec.
fn partitions(table: &TableMetadata, rows: RecordBatch) -> Vec<(PartitionKey, RecordBatch)> {
    let (schema, spec) = (table.current_schema().clone(), table.default_partition_spec().clone());
    if spec.is_unpartitioned() {
        // Format 1 keeps a dropped field, which is always null.
        let nulls = Struct::from_iter(spec.fields().iter().map(|_| None));
        return vec![(PartitionKey::new((*spec).clone(), schema, nulls), rows)];
    }
    let mut partitions =
        RecordBatchPartitionSplitter::try_new_with_computed_values(schema, spec).unwrap().split(&rows).unwrap();
    partitions.sort_by_key(|(_, rows)| row_ids(rows).next());
    partitions
}

/// The next snapshot of `main`, under construction.
struct NewSnapshot {
    table: TableMetadata,
    id: i64,
    manifests: Vec<ManifestFile>,
}

impl NewSnapshot {
    /// Starts with the head's manifests, and also returns its data files. `None` if no engine could read them.
    fn on_main(cx: &Context) -> Option<(Self, Vec<DataFile>)> {
        let table = cx.table();
        let head = table.current_snapshot()?;
        let (manifests, files) = (manifest_list(cx.world, head)?, data_files(cx.world, head)?);
        for listed in &manifests {
            if !has_spec_of(&table, listed, &manifest(cx.world, listed)?) {
                return None;
            }
        }
        Some((Self { table, id: rand::random_range(1..i64::MAX), manifests }, files))
    }

    fn new_location(&self, extension: &str) -> String {
        format!("{}/other/{}.{extension}", self.table.location(), uuid::Uuid::new_v4())
    }

    /// Writes `rows` as one file, with a manifest of its own.
    fn add_file(&mut self, cx: &mut Context, content: DataContentType, partition: &PartitionKey, rows: &RecordBatch) {
        let mut parquet = ArrowWriter::try_new(vec![], rows.schema(), None).unwrap();
        parquet.write(rows).unwrap();
        let bytes = parquet.into_inner().unwrap();
        let location = self.new_location("parquet");
        let mut file = DataFileBuilder::default();
        file.content(content).file_path(location.clone()).file_format(DataFileFormat::Parquet);
        file.partition(partition.data().clone()).partition_spec_id(partition.spec().spec_id());
        file.record_count(rows.num_rows() as u64).file_size_in_bytes(bytes.len() as u64);
        file.equality_ids((content == DataContentType::EqualityDeletes).then(|| vec![1]));
        cx.world.write(&location, bytes.into());

        let memory = FileIO::new_with_memory();
        let location = self.new_location("avro");
        let output = memory.new_output(&location).unwrap();
        let builder =
            ManifestWriterBuilder::new(output, Some(self.id), partition.schema().clone(), partition.spec().clone());
        let mut writer = match (self.table.format_version(), content) {
            (FormatVersion::V1, _) => builder.build_v1(),
            (FormatVersion::V2, DataContentType::Data) => builder.build_v2_data(),
            (FormatVersion::V2, _) => builder.build_v2_deletes(),
            (FormatVersion::V3, DataContentType::Data) => builder.build_v3_data(),
            (FormatVersion::V3, _) => builder.build_v3_deletes(),
        };
        writer.add_file(file.build().unwrap(), self.table.next_sequence_number()).unwrap();
        self.manifests.push(block_on(writer.write_manifest_file()).unwrap());
        upload(cx, &memory, &location);
    }

    fn commit(self, cx: &mut Context, operation: &str) {
        let location = self.new_location("avro");
        let Self { table, id, manifests } = self;
        let (parent, sequence_number) = (table.current_snapshot_id(), table.next_sequence_number());
        let memory = FileIO::new_with_memory();
        let output = block_on(memory.new_output(&location).unwrap().writer()).unwrap();
        let mut list = match table.format_version() {
            FormatVersion::V1 => ManifestListWriter::v1(output, id, parent),
            FormatVersion::V2 => ManifestListWriter::v2(output, id, parent, sequence_number),
            FormatVersion::V3 => ManifestListWriter::v3(output, id, parent, sequence_number, Some(table.next_row_id())),
        };
        list.add_manifests(manifests.into_iter()).unwrap();
        let added_rows = list.next_row_id().map(|next| next - table.next_row_id());
        block_on(list.close()).unwrap();
        upload(cx, &memory, &location);

        let snapshot = json!({
            "snapshot-id": id,
            "parent-snapshot-id": parent,
            "sequence-number": sequence_number,
            "timestamp-ms": table.last_updated_ms(),
            "manifest-list": location,
            "schema-id": table.current_schema_id(),
            "summary": {"operation": operation},
            "first-row-id": added_rows.map(|_| table.next_row_id()),
            "added-rows": added_rows,
        });
        let main = json!({"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id});
        cx.commit(json!([{"action": "add-snapshot", "snapshot": snapshot}, main]));
    }
}

fn upload(cx: &mut Context, memory: &FileIO, location: &str) {
    cx.world.write(location, block_on(memory.new_input(location).unwrap().read()).unwrap());
}
