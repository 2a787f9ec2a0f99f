//! Planning a scan: the files that may hold a match, dealt out to the cores.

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
use super::manifest::Manifest;
use super::manifest_list::{live_files, manifests, refuse_encrypted};
use super::prune::Pruner;
use super::row_groups::record;
use super::rows::{Counters, DataFile, Request, WHOLE_FILE, check_readable};
use super::source::Source;
use crate::catalog::Table;
use crate::error::Result;

/// What opening a file costs, in bytes of reading.
const OPEN_COST: u64 = 256 << 10;

/// Scans the current snapshot under the current schema, whose Arrow form is `schema`. The scan returns every
/// row that passes `filters`, and others too.
pub(crate) async fn plan(
    session: &dyn Session,
    table: &Table,
    schema: &SchemaRef,
    projection: Option<&Vec<usize>>,
    filters: &[Expr],
) -> Result<Arc<dyn ExecutionPlan>> {
    refuse_encrypted(table)?;
    let source = Source::new(table, table.document.definition().schema.clone())?;
    let filter = physical_filter(filters, schema)?;
    let pruner = filter.as_ref().and_then(|filter| Pruner::new(filter, &source.schema)).map(Arc::new);

    let metrics = ExecutionPlanMetricsSet::new();
    let summary = || MetricBuilder::new(&metrics).with_type(MetricType::Summary);
    let [manifest_count, file_count, row_groups, pages] =
        ["manifests_pruned", "files_pruned", "row_groups_pruned", "pages_pruned"]
            .map(|name| summary().pruning_metrics(name, 0));
    let counters = Counters { bytes: summary().counter("bytes_scanned", 0), row_groups, pages };
    let files = matching_files(&source, &pruner, &manifest_count, file_count).await?;

    let positions = projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
    let request = Request {
        schema: schema.project(&positions).map_err(DataFusionError::from)?.into(),
        columns: positions.iter().map(|position| source.schema.columns[*position].clone()).collect(),
        batch_size: session.config().batch_size(),
        source,
        pruner,
        counters,
    };
    let smallest_share = session.config().options().optimizer.repartition_file_min_size as u64;
    let shares = deal(files, session.config().target_partitions() as u64, smallest_share);
    Ok(Arc::new(IcebergScanExec::new(request, filter, shares, metrics)))
}

/// A host's own planner would give expressions that cannot be looked into from across FFI.
fn physical_filter(filters: &[Expr], schema: &SchemaRef) -> Result<Option<Arc<dyn PhysicalExpr>>> {
    if filters.is_empty() {
        return Ok(None);
    }
    let (schema, properties) = (DFSchema::try_from(schema.clone())?, ExecutionProps::new());
    Ok(conjunction_opt(filters.iter().filter_map(|filter| create_physical_expr(filter, &schema, &properties).ok())))
}

/// Oldest first, so that a small table reads in the order it was written.
async fn matching_files(
    source: &Arc<Source>,
    pruner: &Option<Arc<Pruner>>,
    manifest_count: &PruningMetrics,
    file_count: PruningMetrics,
) -> Result<Vec<DataFile>> {
    let Some(snapshot) = source.table.document.current_snapshot()? else { return Ok(vec![]) };
    let mut listed = manifests(&source.table, &snapshot).await?;
    listed.reverse();
    let (data, deletes) = by_content(listed);
    let (data, pruned) = matching_manifests(source, pruner.as_deref(), data, manifest_count);
    file_count.add_pruned(pruned.iter().filter_map(live_files).sum::<u64>() as usize);
    let (deletes, _) = matching_manifests(source, pruner.as_deref(), deletes, manifest_count);
    let deletes = DeleteIndex::new(source, list_deletes(source, deletes).await?);

    let wanted = pruner.as_deref().map(Pruner::field_ids).unwrap_or_default();
    let (reader, pruner) = (source.clone(), pruner.clone());
    let digest = move |manifest: Manifest| {
        let bounds = |file: &_, operand: &_| Bounds::of_file(&reader, file, operand);
        let matches = pruner.as_ref().map(|pruner| pruner.may_match(&manifest.files, |file| Some(file.rows), bounds));
        let mut files = vec![];
        for (position, file) in manifest.files.into_iter().enumerate() {
            let may_match = matches.as_ref().is_none_or(|matches| matches[position]);
            record(&file_count, may_match);
            if may_match {
                check_readable(&reader, &file)?;
                files.push(DataFile { deletes: deletes.for_file(&file), file });
            }
        }
        Ok(files)
    };
    source.digest_manifests(data, wanted, digest).try_concat().await
}

/// The manifests that may hold a match, and the others.
fn matching_manifests(
    source: &Source,
    pruner: Option<&Pruner>,
    manifests: Vec<ManifestFile>,
    count: &PruningMetrics,
) -> (Vec<ManifestFile>, Vec<ManifestFile>) {
    let bounds = |manifest: &_, operand: &_| Bounds::of_manifest(source, manifest, operand);
    let mut matches = pruner.map(|pruner| pruner.may_match(&manifests, |_| None, bounds)).into_iter().flatten();
    manifests.into_iter().partition(|_| {
        let may_match = matches.next().unwrap_or(true);
        record(count, may_match);
        may_match
    })
}

/// Cuts the files into at most `cores` shares of equal cost. A large file may be cut too.
fn deal(files: Vec<DataFile>, cores: u64, smallest_share: u64) -> Vec<Vec<Split>> {
    let total = files.iter().fold(0u64, |total, data| total.saturating_add(data.file.size + OPEN_COST));
    let count = total.div_ceil(smallest_share.max(1)).clamp(1, cores.max(1));
    let share = total.div_ceil(count);
    let (mut shares, mut current, mut room) = (vec![], vec![], share);
    for data in files.into_iter().map(Arc::new) {
        let mut start = 0;
        loop {
            let is_last_share = shares.len() as u64 + 1 == count;
            if room == 0 && !is_last_share {
                shares.push(std::mem::take(&mut current));
                room = share;
            } else if is_last_share || data.file.size - start <= room + OPEN_COST {
                room = room.saturating_sub(data.file.size - start + OPEN_COST);
                current.push(Split { data, bytes: start..WHOLE_FILE.end });
                break;
            } else {
                current.push(Split { data: data.clone(), bytes: start..start + room });
                start += std::mem::take(&mut room);
            }
        }
    }
    shares.push(current);
    shares
}
