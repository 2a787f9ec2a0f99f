//! The metadata tables, with the columns that Spark gives them.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use iceberg::spec::{ByteBuf, FieldSummary, ManifestContentType, ManifestFile};
use serde_json::{Value, json};

use super::files_table::{file_columns, file_values, files};
use super::history_tables::{history_columns, history_rows, ref_columns, ref_rows};
use super::table::IcebergTable;
use crate::error::{Error, Result};
use crate::evolve::model::{Column, PartitionField, Schema, Type};
use crate::exec::scan::TableReader;
use crate::table::catalog::{CatalogOps, Table};
use crate::table::format::{Literal, arrow_schema, arrow_type, manifests, partition_text, result_type};
use crate::table::metadata::Snapshot;

#[derive(Clone, Copy, Debug)]
pub(super) enum MetadataTableType {
    Snapshots,
    Manifests,
    Files,
    Refs,
    History,
}

/// The table `t$kind`. Its rows are made when it is scanned.
#[derive(Debug)]
pub(super) struct MetadataTable {
    pub of: IcebergTable,
    pub kind: MetadataTableType,
    columns: Schema,
    schema: SchemaRef,
}

/// The table `t$kind`, if there is such a kind.
pub(super) fn metadata_table(
    ops: Arc<dyn CatalogOps>,
    table: Table,
    kind: &str,
) -> Result<Option<Arc<dyn TableProvider>>> {
    let kind = match kind {
        "snapshots" => MetadataTableType::Snapshots,
        "manifests" => MetadataTableType::Manifests,
        "files" => MetadataTableType::Files,
        "refs" => MetadataTableType::Refs,
        "history" => MetadataTableType::History,
        _ => return Ok(None),
    };
    Ok(Some(Arc::new(MetadataTable::new(IcebergTable::new(ops, table, None)?, kind)?)))
}

impl MetadataTable {
    pub fn new(of: IcebergTable, kind: MetadataTableType) -> Result<Self> {
        let columns = match kind {
            MetadataTableType::Snapshots => snapshot_columns(),
            MetadataTableType::Manifests => manifest_columns(),
            MetadataTableType::Files => file_columns(&*of.reader()?)?,
            MetadataTableType::Refs => ref_columns(),
            MetadataTableType::History => history_columns(),
        };
        let columns = Schema { columns, ..Schema::default() };
        Ok(Self { of, kind, schema: arrow_schema(&columns)?, columns })
    }

    async fn rows(&self, positions: &[usize]) -> Result<RecordBatch> {
        let of = self.of.current().await?;
        let schema = Arc::new(self.schema.project(positions)?);
        let rows = match self.kind {
            MetadataTableType::Snapshots => snapshot_rows(&of.table)?,
            MetadataTableType::Manifests => manifest_rows(&of.table, of.snapshot()?).await?,
            MetadataTableType::Refs => ref_rows(&of.table.metadata)?,
            MetadataTableType::History => history_rows(&of.table.metadata)?,
            MetadataTableType::Files => {
                let reader = of.reader()?;
                let files = files(&of).await?;
                let values = |(at, field): (&usize, &FieldRef)| {
                    Ok(cast(&file_values(&reader, &files, &self.columns.columns[*at])?, field.data_type())?)
                };
                let values = positions.iter().zip(schema.fields()).map(values).collect::<Result<_>>()?;
                let count = RecordBatchOptions::new().with_row_count(Some(files.len()));
                return Ok(RecordBatch::try_new_with_options(schema, values, &count)?);
            }
        };
        let mut decoder = ReaderBuilder::new(self.schema.clone()).with_coerce_primitive(true).build_decoder()?;
        decoder.serialize(&rows)?;
        Ok(decoder.flush()?.map_or(Ok(RecordBatch::new_empty(schema)), |all| all.project(positions))?)
    }
}

#[async_trait]
impl TableProvider for MetadataTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let rows = self.rows(&projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect())).await?;
        let schema = rows.schema();
        Ok(MemorySourceConfig::try_new_exec(&[vec![rows]], schema, None)?)
    }
}

pub(super) fn columns<const N: usize>(columns: [(&str, Type); N]) -> Vec<Column> {
    columns.map(|(name, ty)| Column::new(name, ty)).into()
}

fn snapshot_columns() -> Vec<Column> {
    columns([
        ("committed_at", Type::Timestamptz),
        ("snapshot_id", Type::Long),
        ("parent_id", Type::Long),
        ("operation", Type::String),
        ("manifest_list", Type::String),
        ("summary", Type::map(Type::String, Type::String, false)),
    ])
}

/// The snapshots, oldest first. The sequence number is no column; it orders the commits of one millisecond.
fn snapshot_rows(table: &Table) -> Result<Vec<Value>> {
    let row = |json: &bytes::Bytes| {
        let mut snapshot: serde_json::Map<String, Value> = serde_json::from_slice(json).map_err(|error| {
            Error::Damaged { location: table.metadata_location.clone(), message: error.to_string() }
        })?;
        let operation = snapshot.get_mut("summary").and_then(|summary| summary.as_object_mut()?.remove("operation"));
        Ok(json!({
            "committed_at": snapshot.get("timestamp-ms").and_then(|time| time.as_i64()?.checked_mul(1000)),
            "sequence_number": snapshot.get("sequence-number"),
            "snapshot_id": snapshot.get("snapshot-id"),
            "parent_id": snapshot.get("parent-snapshot-id"),
            "operation": operation,
            "manifest_list": snapshot.get("manifest-list"),
            "summary": snapshot.get("summary"),
        }))
    };
    let mut rows = table.metadata.snapshots_json().map(|json| row(&json)).collect::<Result<Vec<_>>>()?;
    rows.sort_by_key(|row| ["committed_at", "sequence_number", "snapshot_id"].map(|key| row[key].as_i64()));
    Ok(rows)
}

fn manifest_columns() -> Vec<Column> {
    let summary = columns([
        ("contains_null", Type::Boolean),
        ("contains_nan", Type::Boolean),
        ("lower_bound", Type::String),
        ("upper_bound", Type::String),
    ]);
    columns([
        ("content", Type::Int),
        ("path", Type::String),
        ("length", Type::Long),
        ("partition_spec_id", Type::Int),
        ("added_snapshot_id", Type::Long),
        ("added_data_files_count", Type::Int),
        ("existing_data_files_count", Type::Int),
        ("deleted_data_files_count", Type::Int),
        ("added_delete_files_count", Type::Int),
        ("existing_delete_files_count", Type::Int),
        ("deleted_delete_files_count", Type::Int),
        ("partition_summaries", Type::list(Type::Struct(summary), true)),
    ])
}

async fn manifest_rows(table: &Table, snapshot: Option<Snapshot>) -> Result<Vec<Value>> {
    let Some(snapshot) = snapshot else { return Ok(vec![]) };
    let reader = TableReader::new(table)?;
    let mut types = HashMap::new();
    for field in table.metadata.definition().history.specs.iter().flat_map(|spec| &spec.fields) {
        types.insert(field.source_id, reader.field_ever(field.source_id)?.map(|path| path.field().ty.clone()));
    }
    let row = |manifest: &ManifestFile| {
        let spec = reader.spec(manifest.partition_spec_id).unwrap_or_default();
        let summaries = manifest.partitions.iter().flatten().zip(spec);
        let summaries = summaries.map(|(summary, field)| summary_row(summary, field, types[&field.source_id].as_ref()));
        let is_data = manifest.content == ManifestContentType::Data;
        let count = |count: Option<u32>, of_data: bool| if of_data == is_data { count } else { Some(0) };
        json!({
            "content": manifest.content as i32,
            "path": manifest.manifest_path,
            "length": manifest.manifest_length,
            "partition_spec_id": manifest.partition_spec_id,
            "added_snapshot_id": manifest.added_snapshot_id,
            "added_data_files_count": count(manifest.added_files_count, true),
            "existing_data_files_count": count(manifest.existing_files_count, true),
            "deleted_data_files_count": count(manifest.deleted_files_count, true),
            "added_delete_files_count": count(manifest.added_files_count, false),
            "existing_delete_files_count": count(manifest.existing_files_count, false),
            "deleted_delete_files_count": count(manifest.deleted_files_count, false),
            "partition_summaries": summaries.collect::<Vec<_>>(),
        })
    };
    Ok(manifests(table, &snapshot).await?.iter().map(row).collect())
}

fn summary_row(summary: &FieldSummary, field: &PartitionField, source: Option<&Type>) -> Value {
    let text = |bound: &Option<ByteBuf>| {
        let ty = arrow_type(&result_type(&field.transform, source?));
        Some(partition_text(&field.transform, &Literal::from_bound(bound.as_ref()?, &ty)?.typed(&ty)?))
    };
    json!({
        "contains_null": summary.contains_null,
        "contains_nan": summary.contains_nan,
        "lower_bound": text(&summary.lower_bound),
        "upper_bound": text(&summary.upper_bound),
    })
}
