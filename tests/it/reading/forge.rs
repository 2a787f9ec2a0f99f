//! Doing to a table what only other engines do: adding delete files and imported files, and editing its metadata.
//!
//! Manifests come from the iceberg crate's encoder, which shares no code with our decoder.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, Reader, Writer};
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use datafusion::parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use iceberg::io::FileIO;
use iceberg::spec::*;
use roaring::RoaringTreemap;
use serde_json::{Value, json};

use crate::lake::Lake;

pub struct Forge {
    folder: PathBuf,
}

pub fn field(id: i32, name: &str, ty: &DataType) -> Field {
    Field::new(name, ty.clone(), true)
        .with_metadata(HashMap::from([(PARQUET_FIELD_ID_META_KEY.into(), id.to_string())]))
}

pub fn with_ids<'a>(columns: impl IntoIterator<Item = (i32, &'a str, ArrayRef)>) -> RecordBatch {
    let (fields, arrays): (Vec<_>, _) =
        columns.into_iter().map(|(id, name, array)| (field(id, name, array.data_type()), array)).unzip();
    RecordBatch::try_new(ArrowSchema::new(fields).into(), arrays).unwrap()
}

/// A file with one deletion vector, which starts at its fifth byte.
pub fn puffin_of(positions: &RoaringTreemap) -> Vec<u8> {
    let mut body = vec![0xD1, 0xD3, 0x39, 0x64];
    positions.serialize_into(&mut body).unwrap();
    let mut crc = flate2::Crc::new();
    crc.update(&body);
    [b"PFA1", &(body.len() as u32).to_be_bytes()[..], &body, &crc.sum().to_be_bytes()].concat()
}

impl Forge {
    pub fn new(lake: &Lake, table: &str) -> Self {
        Self { folder: lake.table_path(table) }
    }

    fn version_path(&self, version: u32) -> PathBuf {
        self.folder.join(format!("metadata/v{version}.metadata.json"))
    }

    fn version(&self) -> u32 {
        (1..).take_while(|version| self.version_path(*version).exists()).last().unwrap()
    }

    pub fn metadata(&self) -> Value {
        serde_json::from_slice(&fs::read(self.version_path(self.version())).unwrap()).unwrap()
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Value)) {
        let mut metadata = self.metadata();
        edit(&mut metadata);
        fs::write(self.version_path(self.version() + 1), metadata.to_string()).unwrap();
    }

    pub fn current_schema(&self) -> Value {
        let metadata = self.metadata();
        let mut schemas = metadata["schemas"].as_array().unwrap().iter();
        schemas.find(|schema| schema["schema-id"] == metadata["current-schema-id"]).unwrap().clone()
    }

    fn fresh_location(&self, extension: &str) -> String {
        format!("{}/{}.{extension}", self.folder.display(), uuid::Uuid::new_v4())
    }

    pub fn file(&self, content: DataContentType, format: DataFileFormat, bytes: &[u8], rows: u64) -> DataFileBuilder {
        let location = self.fresh_location(&format.to_string());
        fs::write(&location, bytes).unwrap();
        let mut file = DataFileBuilder::default();
        file.content(content).file_path(location).file_format(format);
        file.record_count(rows).file_size_in_bytes(bytes.len() as u64);
        file
    }

    fn parquet(&self, content: DataContentType, rows: &RecordBatch) -> DataFileBuilder {
        let mut writer = ArrowWriter::try_new(vec![], rows.schema(), None).unwrap();
        writer.write(rows).unwrap();
        self.file(content, DataFileFormat::Parquet, &writer.into_inner().unwrap(), rows.num_rows() as u64)
    }

    /// A data file without statistics.
    pub fn data(&self, rows: &RecordBatch) -> DataFileBuilder {
        self.parquet(DataContentType::Data, rows)
    }

    pub fn equality_deletes(&self, ids: &[i32], keys: &RecordBatch) -> DataFileBuilder {
        let mut file = self.parquet(DataContentType::EqualityDeletes, keys);
        file.equality_ids(Some(ids.into()));
        file
    }

    pub fn position_deletes(&self, deletes: &[(&str, i64)]) -> DataFileBuilder {
        let locations = StringArray::from_iter_values(deletes.iter().map(|delete| delete.0));
        let positions = Int64Array::from_iter_values(deletes.iter().map(|delete| delete.1));
        let columns =
            [(2147483546, "file_path", Arc::new(locations) as ArrayRef), (2147483545, "pos", Arc::new(positions))];
        self.parquet(DataContentType::PositionDeletes, &with_ids(columns))
    }

    pub fn deletion_vector(&self, location: &str, positions: impl IntoIterator<Item = u64>) -> DataFileBuilder {
        let positions = RoaringTreemap::from_iter(positions);
        let bytes = puffin_of(&positions);
        let mut file = self.file(DataContentType::PositionDeletes, DataFileFormat::Puffin, &bytes, positions.len());
        file.referenced_data_file(Some(location.into()));
        file.content_offset(Some(4)).content_size_in_bytes(Some(bytes.len() as i64 - 4));
        file
    }

    /// Commits one file under the spec that the table was created with.
    pub async fn commit(&self, file: &DataFileBuilder) {
        self.commit_in_spec(0, file).await;
    }

    pub async fn commit_in_spec(&self, spec_id: i32, file: &DataFileBuilder) {
        self.add_snapshot("overwrite", spec_id, file).await;
    }

    pub async fn append(&self, rows: &RecordBatch) {
        self.add_snapshot("append", 0, &self.data(rows)).await;
    }

    /// Commits a compaction of all files into one with these rows.
    pub async fn compact(&self, rows: &RecordBatch) {
        self.add_snapshot("replace", 0, &self.data(rows)).await;
    }

    async fn add_snapshot(&self, operation: &str, spec_id: i32, file: &DataFileBuilder) {
        let (metadata, file, io) = (self.metadata(), file.build().unwrap(), FileIO::new_with_fs());
        let sequence_number = metadata["last-sequence-number"].as_i64().unwrap() + 1;
        let (id, parent) = (sequence_number, metadata["current-snapshot-id"].as_i64());
        let schema: Schema = serde_json::from_value(self.current_schema()).unwrap();
        let spec = serde_json::from_value(metadata["partition-specs"][spec_id as usize].clone()).unwrap();
        let output = io.new_output(self.fresh_location("avro")).unwrap();
        let builder = ManifestWriterBuilder::new(output, Some(id), schema.into(), spec);
        let is_data = file.content_type() == DataContentType::Data;
        let mut writer = if is_data { builder.build_v2_data() } else { builder.build_v2_deletes() };
        writer.add_file(file, sequence_number).unwrap();
        let mut manifests = vec![writer.write_manifest_file().await.unwrap()];
        if let Some(head) = metadata["snapshots"].as_array().unwrap().last().filter(|_| operation != "replace") {
            let list = io.new_input(head["manifest-list"].as_str().unwrap()).unwrap().read().await.unwrap();
            manifests.extend(ManifestList::parse_with_version(&list, FormatVersion::V2).unwrap().consume_entries());
        }
        let list = self.fresh_location("avro");
        let mut writer = ManifestListWriter::v2(io.new_output(&list).unwrap().writer().await.unwrap(), id, parent, id);
        writer.add_manifests(manifests.into_iter()).unwrap();
        writer.close().await.unwrap();
        self.edit(|metadata| {
            let time = metadata["last-updated-ms"].clone();
            let mut snapshot = json!({
                "snapshot-id": id, "sequence-number": sequence_number, "timestamp-ms": time, "manifest-list": list,
                "summary": {"operation": operation}, "schema-id": self.current_schema()["schema-id"],
            });
            // Java refuses a null here.
            if let Some(parent) = parent {
                snapshot["parent-snapshot-id"] = parent.into();
            }
            metadata["snapshots"].as_array_mut().unwrap().push(snapshot);
            metadata["snapshot-log"].as_array_mut().unwrap().push(json!({"snapshot-id": id, "timestamp-ms": time}));
            metadata["last-sequence-number"] = sequence_number.into();
            metadata["current-snapshot-id"] = id.into();
            metadata["refs"]["main"] = json!({"snapshot-id": id, "type": "branch"});
        });
    }
}

/// The location that a table has for one of its files.
pub fn stored_location(lake: &Lake, table: &str, file: &Path) -> String {
    let location = Forge::new(lake, table).metadata()["location"].as_str().unwrap().to_owned();
    format!("{location}/{}", file.strip_prefix(lake.table_path(table)).unwrap().display())
}

/// Rewrites an Avro file with one record in each block.
pub fn reencode(file: &Path, codec: Codec, edit: impl FnOnce(&mut Vec<Avro>)) {
    let bytes = fs::read(file).unwrap();
    let reader = Reader::new(&bytes[..]).unwrap();
    let (schema, header) = (reader.writer_schema().clone(), reader.user_metadata().clone());
    let mut writer = Writer::with_codec(&schema, vec![], codec);
    header.into_iter().for_each(|(key, value)| writer.add_user_metadata(key, value).unwrap());
    let mut records = reader.map(Result::unwrap).collect();
    edit(&mut records);
    for record in records {
        writer.append(record).unwrap();
        writer.flush().unwrap();
    }
    fs::write(file, writer.into_inner().unwrap()).unwrap();
}
