//! The scan, as a node of DataFusion's physical plan.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, conjunction};
use datafusion::physical_expr_common::physical_expr::is_dynamic_physical_expr;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::narrow::narrow;
use super::prune::Pruner;
use super::rows::{FileScanTask, ScanRequest, open};
use crate::evolve::model::Schema;
use crate::table::format::arrow_schema;

/// The number of files that each partition opens at a time.
const OPEN_AHEAD: usize = 8;

/// The row groups of a data file that lie in a range of its bytes.
#[derive(Clone, Debug)]
pub(super) struct Split {
    pub data: Arc<FileScanTask>,
    pub bytes: Range<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct IcebergScanExec {
    request: ScanRequest,
    filter: Option<Arc<dyn PhysicalExpr>>,
    /// Filters that a join or a top-k sort tightens while the query runs.
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    /// The work of each partition.
    groups: Arc<[Vec<Split>]>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl IcebergScanExec {
    pub fn new(
        request: ScanRequest,
        filter: Option<Arc<dyn PhysicalExpr>>,
        groups: Vec<Vec<Split>>,
        metrics: ExecutionPlanMetricsSet,
    ) -> Self {
        let properties = properties(&request, &groups);
        Self { request, filter, dynamic_filters: vec![], groups: groups.into(), properties, metrics }
    }

    fn files(&self) -> impl Iterator<Item = &FileScanTask> {
        self.groups.iter().flatten().filter(|split| split.bytes.start == 0).map(|split| &*split.data)
    }

    /// The request, with the dynamic filters as they stand.
    fn current_request(&self) -> ScanRequest {
        let mut request = self.request.clone();
        if !self.dynamic_filters.is_empty() {
            let filter = conjunction(self.filter.iter().chain(&self.dynamic_filters).cloned());
            request.pruner = Pruner::new(&filter, &request.reader.schema).map(Arc::new);
        }
        request
    }
}

fn properties(request: &ScanRequest, groups: &[Vec<Split>]) -> Arc<PlanProperties> {
    let properties = PlanProperties::new(
        EquivalenceProperties::new(request.schema.clone()),
        Partitioning::UnknownPartitioning(groups.len()),
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    properties.with_scheduling_type(SchedulingType::Cooperative).into()
}

impl DisplayAs for IcebergScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let mut facts = vec![
            format!("table={}", self.request.reader.table.name),
            format!("files={}", self.files().count()),
            format!("projection=[{}]", self.request.columns.iter().map(|column| &column.name).format(", ")),
        ];
        if self.filter.is_some() || !self.dynamic_filters.is_empty() {
            facts.push(format!("predicate={}", self.filter.iter().chain(&self.dynamic_filters).format(" AND ")));
        }
        match format {
            DisplayFormatType::TreeRender => write!(f, "{}", facts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}

impl ExecutionPlan for IcebergScanExec {
    fn name(&self) -> &str {
        "IcebergScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![]
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let group = self.groups.get(partition).ok_or_else(|| internal_datafusion_err!("no partition {partition}"))?;
        let request = self.request.clone();
        let scan = Arc::new(self.clone());
        let opened = stream::iter(group.clone()).map(move |split| {
            let reader = request.reader.clone();
            let bytes_read = request.counters.bytes.clone();
            async move { open(&reader, &split.data.file, bytes_read).await.map(|parquet| (split, parquet)) }
        });
        let batches = opened.buffered(OPEN_AHEAD).and_then(move |(split, parquet)| {
            let request = scan.current_request();
            async move { request.read(&split.data, parquet, &split.bytes).await }
        });
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = batches.try_flatten().map(move |batch| Ok(batch?.record_output(&baseline)));
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches.boxed()))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    /// Row and byte counts. An exact row count lets DataFusion answer `count(*)` without opening a file.
    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let sum = |of: fn(&FileScanTask) -> u64| self.files().map(of).fold(0, u64::saturating_add) as usize;
        let rows = sum(|data| data.file.record_count);
        let bytes = sum(|data| data.file.file_size_in_bytes);
        let parts = if partition.is_some() { self.groups.len() } else { 1 };
        let is_pruned = self.request.pruner.is_some() || !self.dynamic_filters.is_empty();
        let is_exact = parts == 1 && !is_pruned && self.files().all(|data| data.deletes.is_empty());
        let read_fraction = self.request.columns.len() as f64 / self.request.reader.schema.columns.len().max(1) as f64;
        let statistics = Statistics::new_unknown(&self.request.schema)
            .with_num_rows(if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows / parts) })
            .with_total_byte_size(Precision::Inexact((bytes as f64 * read_fraction) as usize / parts));
        Ok(statistics.into())
    }

    /// Leaves the projection in place, over a scan of only the nested fields that it uses.
    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let columns = narrow(&self.request.columns, projection.projection_expr().expr_iter())?;
        if *columns == *self.request.columns {
            return Ok(None);
        }
        let narrowed = Schema { columns, ..Schema::default() };
        let request =
            ScanRequest { schema: arrow_schema(&narrowed)?, columns: narrowed.columns.into(), ..self.request.clone() };
        let scan = Self { properties: properties(&request, &self.groups), request, ..self.clone() };
        Ok(Some(Arc::new(ProjectionExec::try_new(projection.expr().to_vec(), Arc::new(scan))?)))
    }

    /// Takes dynamic filters for pruning only: whoever pushed them down still applies them.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        pushed: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let mut scan = self.clone();
        let filters = pushed.parent_filters.iter().map(|pushed| pushed.filter.clone());
        scan.dynamic_filters.extend(filters.filter(is_dynamic_physical_expr));
        let propagation = FilterPushdownPropagation::all_unsupported(pushed);
        let is_changed = scan.dynamic_filters.len() > self.dynamic_filters.len();
        Ok(if is_changed { propagation.with_updated_node(Arc::new(scan) as _) } else { propagation })
    }
}
