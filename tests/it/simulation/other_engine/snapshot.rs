//! Writing the next snapshot of `main`, with the entries and the summary that Iceberg Java gives it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema as ArrowSchema};
use datafusion::parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use futures::executor::block_on;
use iceberg::arrow::{RecordBatchPartitionSplitter, schema_to_arrow_schema};
use iceberg::io::FileIO;
use iceberg::spec::DataContentType::{self, Data, EqualityDeletes, PositionDeletes};
use iceberg::spec::{
    DataFileBuilder, DataFileFormat, FormatVersion, ManifestFile, ManifestListWriter, ManifestWriterBuilder,
    PartitionSpec, SchemaRef, Struct, TableMetadata,
};
use itertools::Itertools;
use serde_json::json;

use super::Context;
use super::files::{
    DataFile, Entry, LAST_UPDATED, ROW_ID, Record, data_files, entries, has_spec_of, id_of, manifest, manifest_list,
};
use crate::reading::forge::{field, puffin_of, with_ids};
use crate::simulation::setup::FIELD_ID_OF_ID;

pub(super) struct NewSnapshot {
    pub table: TableMetadata,
    /// The data files of its parent.
    pub files: Vec<DataFile>,
    id: i64,
    inherited: Vec<ManifestFile>,
    kept: Vec<Entry>,
    removed: Vec<Entry>,
    added: Vec<Entry>,
}

impl NewSnapshot {
    /// `None` if no engine could read the head.
    pub fn on_main(cx: &Context) -> Option<Self> {
        let table = cx.table();
        let head = table.current_snapshot()?;
        let (inherited, kept) = (manifest_list(cx.world, head)?, entries(cx.world, head)?);
        for listed in &inherited {
            if !has_spec_of(&table, listed, &manifest(cx.world, listed)?) {
                return None;
            }
        }
        let (id, files) = (rand::random_range(1..i64::MAX), data_files(cx.world, &kept)?);
        Some(Self { table, files, id, inherited, kept, removed: vec![], added: vec![] })
    }

    /// Removes the file, and its deletion vector.
    pub fn remove(&mut self, file: &DataFile) {
        self.remove_where(|entry| entry.file.file_path() == file.entry.file.file_path() || is_vector_of(entry, file));
    }

    pub fn remove_where(&mut self, is_removed: impl Fn(&Entry) -> bool) {
        self.removed.extend(self.kept.extract_if(.., |entry| is_removed(entry)));
    }

    /// Writes the fields of `schema`, as a file for each partition of `spec`.
    pub fn add_rows(&mut self, cx: &mut Context, schema: &SchemaRef, spec: &PartitionSpec, records: Vec<Record>) {
        let columns = schema_to_arrow_schema(schema).unwrap();
        let partition = |record: &Record| {
            if spec.is_unpartitioned() {
                // Format 1 keeps a dropped field, which is always null.
                return Struct::from_iter(spec.fields().iter().map(|_| None));
            }
            let splitter =
                RecordBatchPartitionSplitter::try_new_with_computed_values(schema.clone(), spec.clone().into());
            splitter.unwrap().split(&batch(&columns, std::slice::from_ref(record))).unwrap()[0].0.data().clone()
        };
        let mut partitions: Vec<(Struct, Vec<Record>)> = vec![];
        for record in records {
            let values = partition(&record);
            match partitions.iter_mut().find(|(other, _)| *other == values) {
                Some((_, records)) => records.push(record),
                None => partitions.push((values, vec![record])),
            }
        }
        for (values, records) in partitions {
            let lineage = [(ROW_ID, "_row_id"), (LAST_UPDATED, "_last_updated_sequence_number")].into_iter();
            let lineage = lineage.filter(|_| records.iter().any(|record| record.contains_key(&ROW_ID)));
            let fields = columns
                .fields()
                .iter()
                .cloned()
                .chain(lineage.map(|(id, name)| field(id, name, &DataType::Int64).into()));
            let file = self.parquet(cx, Data, &batch(&ArrowSchema::new(fields.collect_vec()), &records));
            self.add(file, spec, &values);
        }
    }

    pub fn delete_by_key(&mut self, cx: &mut Context, file: &DataFile, record: &Record) {
        let keys = with_ids([(FIELD_ID_OF_ID, "id", Arc::new(Int32Array::from(vec![id_of(record)])) as _)]);
        let mut deletes = self.parquet(cx, EqualityDeletes, &keys);
        deletes.equality_ids(Some(vec![FIELD_ID_OF_ID]));
        self.add(deletes, &file.entry.spec, file.entry.file.partition());
    }

    pub fn delete_by_position(&mut self, cx: &mut Context, file: &DataFile, position: u64) {
        let location = file.entry.file.file_path();
        let deletes = if self.table.format_version() == FormatVersion::V3 {
            self.remove_where(|entry| is_vector_of(entry, file));
            let positions = file.deleted_positions.iter().chain([position]).collect();
            let bytes = puffin_of(&positions);
            let size = bytes.len() as i64;
            let mut vector = self.store(cx, PositionDeletes, DataFileFormat::Puffin, bytes, positions.len());
            vector.referenced_data_file(Some(location.into()));
            vector.content_offset(Some(4)).content_size_in_bytes(Some(size - 4));
            vector
        } else {
            let columns = [
                (2147483546, "file_path", Arc::new(StringArray::from(vec![location])) as ArrayRef),
                (2147483545, "pos", Arc::new(Int64Array::from(vec![position as i64]))),
            ];
            self.parquet(cx, PositionDeletes, &with_ids(columns))
        };
        self.add(deletes, &file.entry.spec, file.entry.file.partition());
    }

    fn parquet(&self, cx: &mut Context, content: DataContentType, rows: &RecordBatch) -> DataFileBuilder {
        let mut parquet = ArrowWriter::try_new(vec![], rows.schema(), None).unwrap();
        parquet.write(rows).unwrap();
        self.store(cx, content, DataFileFormat::Parquet, parquet.into_inner().unwrap(), rows.num_rows() as u64)
    }

    fn store(
        &self,
        cx: &mut Context,
        content: DataContentType,
        format: DataFileFormat,
        bytes: Vec<u8>,
        rows: u64,
    ) -> DataFileBuilder {
        let location = self.new_location(&format.to_string());
        let mut file = DataFileBuilder::default();
        file.content(content).file_path(location.clone()).file_format(format);
        file.record_count(rows).file_size_in_bytes(bytes.len() as u64);
        cx.world.write(&location, bytes.into());
        file
    }

    fn add(&mut self, mut file: DataFileBuilder, spec: &PartitionSpec, partition: &Struct) {
        let sequence_number = self.table.next_sequence_number();
        self.added.push(Entry {
            file: file.partition(partition.clone()).partition_spec_id(spec.spec_id()).build().unwrap(),
            manifest: String::new(),
            spec: spec.clone(),
            snapshot_id: self.id,
            sequence_number,
            file_sequence_number: sequence_number,
            first_row_id: None,
        });
    }

    fn new_location(&self, extension: &str) -> String {
        format!("{}/other/{}.{extension}", self.table.location(), uuid::Uuid::new_v4())
    }

    /// The manifests: one for each new file, and the parent's, written again if they have lost a file.
    fn manifests(&self, cx: &mut Context) -> Option<Vec<ManifestFile>> {
        let mut manifests = vec![];
        for entry in &self.added {
            manifests.push(self.write_manifest(cx, &[entry], &[])?);
        }
        for listed in &self.inherited {
            let [kept, removed] = [&self.kept, &self.removed]
                .map(|entries| entries.iter().filter(|entry| entry.manifest == listed.manifest_path).collect_vec());
            if !removed.is_empty() {
                manifests.push(self.write_manifest(cx, &kept, &removed)?);
            } else if !kept.is_empty() {
                manifests.push(listed.clone());
            }
        }
        Some(manifests)
    }

    fn write_manifest(&self, cx: &mut Context, live: &[&Entry], removed: &[&Entry]) -> Option<ManifestFile> {
        let Entry { spec, file, .. } = live.iter().chain(removed).next()?;
        // As Java does, it takes the schema from the table, and not from the manifest's header.
        let schema =
            self.table.schemas_iter().filter(|schema| has_sources(schema, spec)).max_by_key(|it| it.schema_id())?;
        let (memory, location) = (FileIO::new_with_memory(), self.new_location("avro"));
        let builder = ManifestWriterBuilder::new(
            memory.new_output(&location).unwrap(),
            Some(self.id),
            schema.clone(),
            spec.clone(),
        );
        let mut writer = match (self.table.format_version(), file.content_type()) {
            (FormatVersion::V1, _) => builder.build_v1(),
            (FormatVersion::V2, Data) => builder.build_v2_data(),
            (FormatVersion::V2, _) => builder.build_v2_deletes(),
            (FormatVersion::V3, Data) => builder.build_v3_data(),
            (FormatVersion::V3, _) => builder.build_v3_deletes(),
        };
        for entry in live {
            let Entry { snapshot_id, sequence_number, file_sequence_number, .. } = **entry;
            if snapshot_id == self.id {
                writer.add_file(entry.file.clone(), sequence_number).unwrap();
            } else {
                writer
                    .add_existing_file(restated(entry), snapshot_id, sequence_number, Some(file_sequence_number))
                    .unwrap();
            }
        }
        for entry in removed {
            writer.add_delete_file(restated(entry), entry.sequence_number, Some(entry.file_sequence_number)).unwrap();
        }
        let listed = block_on(writer.write_manifest_file()).unwrap();
        upload(cx, &memory, &location);
        Some(listed)
    }

    /// Commits, and gives the snapshot's ID.
    pub fn commit(self, cx: &mut Context, operation: &str) -> Option<i64> {
        let (manifests, location) = (self.manifests(cx)?, self.new_location("avro"));
        let Self { table, id, kept, removed, added, .. } = self;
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

        let of = |entries: &[Entry], content| {
            entries.iter().filter(|it| it.file.content_type() == content).map(|it| it.file.record_count()).collect_vec()
        };
        let summary = json!({
            "operation": operation,
            "total-data-files": (of(&kept, Data).len() + of(&added, Data).len()).to_string(),
            "added-data-files": of(&added, Data).len().to_string(),
            "deleted-data-files": of(&removed, Data).len().to_string(),
            "added-equality-deletes": of(&added, EqualityDeletes).iter().sum::<u64>().to_string(),
            "added-position-deletes": of(&added, PositionDeletes).iter().sum::<u64>().to_string(),
        });
        let snapshot = json!({
            "snapshot-id": id,
            "parent-snapshot-id": parent,
            "sequence-number": sequence_number,
            "timestamp-ms": table.last_updated_ms(),
            "manifest-list": location,
            "schema-id": table.current_schema_id(),
            "summary": summary,
            "first-row-id": added_rows.map(|_| table.next_row_id()),
            "added-rows": added_rows,
        });
        let main = json!({"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id});
        cx.commit(json!([{"action": "add-snapshot", "snapshot": snapshot}, main]));
        Some(id)
    }
}

pub(super) fn has_sources(schema: &SchemaRef, spec: &PartitionSpec) -> bool {
    spec.fields().iter().all(|field| schema.field_by_id(field.source_id).is_some())
}

fn is_vector_of(entry: &Entry, file: &DataFile) -> bool {
    entry.file.referenced_data_file().as_deref() == Some(file.entry.file.file_path())
}

/// The file with the first row ID that it has inherited, and without its statistics.
fn restated(Entry { file, spec, first_row_id, .. }: &Entry) -> iceberg::spec::DataFile {
    let mut new = DataFileBuilder::default();
    new.content(file.content_type()).file_path(file.file_path().into()).file_format(file.file_format());
    new.record_count(file.record_count()).file_size_in_bytes(file.file_size_in_bytes());
    new.partition(file.partition().clone()).partition_spec_id(spec.spec_id()).first_row_id(*first_row_id);
    new.equality_ids(file.equality_ids()).referenced_data_file(file.referenced_data_file());
    new.content_offset(file.content_offset()).content_size_in_bytes(file.content_size_in_bytes());
    new.build().unwrap()
}

fn batch(schema: &ArrowSchema, records: &[Record]) -> RecordBatch {
    let columns = schema.fields().iter().map(|field| {
        let id: i32 = field.metadata()[PARQUET_FIELD_ID_META_KEY].parse().unwrap();
        cast(&Int64Array::from_iter(records.iter().map(|record| record.get(&id).copied())), field.data_type()).unwrap()
    });
    RecordBatch::try_new(schema.clone().into(), columns.collect()).unwrap()
}

fn upload(cx: &mut Context, memory: &FileIO, location: &str) {
    cx.world.write(location, block_on(memory.new_input(location).unwrap().read()).unwrap());
}
