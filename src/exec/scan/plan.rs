//! Planning a scan: the files that may hold a match, divided among the cores.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricType, PruningMetrics};
use futures::TryStreamExt;
use iceberg::spec::ManifestFile;

use super::bounds::Bounds;
use super::deletes::{DeleteIndex, by_content, list_deletes};
use super::exec::{IcebergScanExec, Split};
use super::prune::Pruner;
use super::reader::TableReader;
use super::row_groups::record;
use super::rows::{Counters, FileScanTask, ScanRequest, WHOLE_FILE, check_readable};
use crate::error::Result;
use crate::table::format::{Manifest, live_files, manifests, nullable_schema, refuse_encrypted};
use crate::table::metadata::Snapshot;

/// The cost of opening a file, in bytes of reading.
const OPEN_COST: u64 = 256 << 10;

/// Scans the snapshot under the reader's schema, whose Arrow form is `schema`. The scan returns every
/// row that passes `filters`, and others too.
pub(crate) async fn plan(
    session: &dyn Session,
    reader: Arc<TableReader>,
    snapshot: Option<Snapshot>,
    schema: &SchemaRef,
    positions: &[usize],
    filters: &[Expr],
) -> Result<Arc<dyn ExecutionPlan>> {
    refuse_encrypted(&reader.table)?;
    let filter = physical_filter(filters, schema)?;
    let pruner = filter.as_ref().and_then(|filter| Pruner::new(filter, &reader.schema)).map(Arc::new);

    let metrics = ExecutionPlanMetricsSet::new();
    let summary = || MetricBuilder::new(&metrics).with_type(MetricType::Summary);
    let [manifest_count, file_count, row_groups, pages] =
        ["manifests_pruned", "files_pruned", "row_groups_pruned", "pages_pruned"]
            .map(|name| summary().pruning_metrics(name, 0));
    let counters = Counters { bytes: summary().counter("bytes_scanned", 0), row_groups, pages };
    let files = matching_files(&reader, snapshot, &pruner, &manifest_count, file_count).await?;

    let request = ScanRequest {
        schema: schema.project(positions).map_err(DataFusionError::from)?.into(),
        columns: positions.iter().map(|position| reader.schema.columns[*position].clone()).collect(),
        batch_size: session.config().batch_size(),
        only: None,
        reader,
        pruner,
        counters,
    };
    let smallest_group = session.config().options().optimizer.repartition_file_min_size as u64;
    let groups = bin_pack(files, session.config().target_partitions() as u64, smallest_group);
    Ok(Arc::new(IcebergScanExec::new(request, filter, groups, metrics)))
}

/// The data files of the snapshot that may hold a row which passes `filters`, oldest first.
pub(crate) async fn files_matching(
    reader: &Arc<TableReader>,
    snapshot: Option<Snapshot>,
    filters: &[Expr],
) -> Result<Vec<FileScanTask>> {
    let schema = nullable_schema(&reader.schema.columns);
    let pruner =
        physical_filter(filters, &schema)?.and_then(|filter| Pruner::new(&filter, &reader.schema)).map(Arc::new);
    matching_files(reader, snapshot, &pruner, &PruningMetrics::default(), PruningMetrics::default()).await
}

/// The filters as one physical expression. A host's own planner would give expressions that cannot be looked into from
/// across FFI.
fn physical_filter(filters: &[Expr], schema: &SchemaRef) -> Result<Option<Arc<dyn PhysicalExpr>>> {
    if filters.is_empty() {
        return Ok(None);
    }
    let schema = DFSchema::try_from(schema.clone())?;
    let properties = ExecutionProps::new();
    Ok(conjunction_opt(filters.iter().filter_map(|filter| create_physical_expr(filter, &schema, &properties).ok())))
}

/// The files that may hold a match: oldest first, so that a small table reads in the order it was written.
async fn matching_files(
    reader: &Arc<TableReader>,
    snapshot: Option<Snapshot>,
    pruner: &Option<Arc<Pruner>>,
    manifest_count: &PruningMetrics,
    file_count: PruningMetrics,
) -> Result<Vec<FileScanTask>> {
    let Some(snapshot) = snapshot else { return Ok(vec![]) };
    let mut listed = manifests(&reader.table, &snapshot).await?;
    listed.reverse();
    let (data, deletes) = by_content(listed);
    let (data, pruned) = matching_manifests(reader, pruner.as_deref(), data, manifest_count);
    file_count.add_pruned(pruned.iter().filter_map(live_files).sum::<u64>() as usize);
    let (deletes, _) = matching_manifests(reader, pruner.as_deref(), deletes, manifest_count);
    let deletes = DeleteIndex::new(reader, list_deletes(reader, deletes).await?);

    let wanted = pruner.as_deref().map(Pruner::field_ids).unwrap_or_default();
    let shared = reader.clone();
    let pruner = pruner.clone();
    let matching = move |manifest: Manifest| {
        let bounds = |file: &_, operand: &_| Bounds::of_file(&shared, file, operand);
        let matches =
            pruner.as_ref().map(|pruner| pruner.may_match(&manifest.files, |file| Some(file.record_count), bounds));
        let mut files = vec![];
        for (position, file) in manifest.files.into_iter().enumerate() {
            let may_match = matches.as_ref().is_none_or(|matches| matches[position]);
            record(&file_count, may_match);
            if may_match {
                check_readable(&shared, &file)?;
                files.push(FileScanTask { deletes: deletes.for_file(&file), file });
            }
        }
        Ok(files)
    };
    reader.map_manifests(data, wanted, matching).try_concat().await
}

/// The manifests that may hold a match, and the others.
fn matching_manifests(
    reader: &TableReader,
    pruner: Option<&Pruner>,
    manifests: Vec<ManifestFile>,
    count: &PruningMetrics,
) -> (Vec<ManifestFile>, Vec<ManifestFile>) {
    let bounds = |manifest: &_, operand: &_| Bounds::of_manifest(reader, manifest, operand);
    let mut matches = pruner.map(|pruner| pruner.may_match(&manifests, |_| None, bounds)).into_iter().flatten();
    manifests.into_iter().partition(|_| {
        let may_match = matches.next().unwrap_or(true);
        record(count, may_match);
        may_match
    })
}

/// Cuts the files into at most `cores` groups of equal cost. A large file may be cut too.
fn bin_pack(files: Vec<FileScanTask>, cores: u64, smallest_group: u64) -> Vec<Vec<Split>> {
    let total = files.iter().fold(0u64, |total, data| total.saturating_add(data.file.file_size_in_bytes + OPEN_COST));
    let count = total.div_ceil(smallest_group.max(1)).clamp(1, cores.max(1));
    let group = total.div_ceil(count);
    let mut groups = vec![];
    let mut current = vec![];
    let mut capacity = group;
    for data in files.into_iter().map(Arc::new) {
        let mut start = 0;
        loop {
            let is_last_group = groups.len() as u64 + 1 == count;
            if capacity == 0 && !is_last_group {
                groups.push(std::mem::take(&mut current));
                capacity = group;
            } else if is_last_group || data.file.file_size_in_bytes - start <= capacity + OPEN_COST {
                capacity = capacity.saturating_sub(data.file.file_size_in_bytes - start + OPEN_COST);
                current.push(Split { data, bytes: start..WHOLE_FILE.end });
                break;
            } else {
                current.push(Split { data: data.clone(), bytes: start..start + capacity });
                start += std::mem::take(&mut capacity);
            }
        }
    }
    groups.push(current);
    groups
}
