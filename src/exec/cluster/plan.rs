//! The plan of one Ballista job: a single node that holds a request, and gives the reply as its one row.

use std::fmt;
use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::arrow::array::{LargeStringArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, exec_datafusion_err, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::physical_plan::{ComposedPhysicalExtensionCodec, PhysicalExtensionCodec};
use futures::future::BoxFuture;
use futures::stream;

/// The handler of requests, which only an executor has.
pub(super) trait Responder: fmt::Debug + Send + Sync {
    fn respond(self: Arc<Self>, request: Arc<str>) -> BoxFuture<'static, crate::Result<String>>;
}

pub(super) struct FileTasksExec {
    request: Arc<str>,
    responder: Option<Arc<dyn Responder>>,
    properties: Arc<PlanProperties>,
}

impl FileTasksExec {
    pub fn new(request: Arc<str>, responder: Option<Arc<dyn Responder>>) -> Self {
        let schema = Arc::new(Schema::new(vec![Field::new("reply", DataType::LargeUtf8, false)]));
        let rows = EquivalenceProperties::new(schema);
        let one = Partitioning::UnknownPartitioning(1);
        let properties = Arc::new(PlanProperties::new(rows, one, EmissionType::Final, Boundedness::Bounded));
        Self { request, responder, properties }
    }
}

/// Leaves out the request, as Ballista logs its plans.
impl fmt::Debug for FileTasksExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for FileTasksExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for FileTasksExec {
    fn name(&self) -> &str {
        "IcebergFileTasksExec"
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

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let responder = self.responder.clone().ok_or_else(|| internal_datafusion_err!("this is no executor"))?;
        let reply = responder.respond(self.request.clone());
        let schema = self.schema();
        let row =
            async { Ok(RecordBatch::try_new(schema, vec![Arc::new(LargeStringArray::from(vec![reply.await?]))])?) };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(row))))
    }
}

/// The codec for Ballista's nodes and ours. The scheduler never looks into a request, so it serves every version.
pub(super) fn codec(responder: Option<Arc<dyn Responder>>) -> Arc<dyn PhysicalExtensionCodec> {
    let ballista = Arc::new(BallistaPhysicalExtensionCodec::default());
    Arc::new(ComposedPhysicalExtensionCodec::new(vec![ballista, Arc::new(Codec(responder))]))
}

#[derive(Debug)]
struct Codec(Option<Arc<dyn Responder>>);

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let request = str::from_utf8(bytes).map_err(|_| exec_datafusion_err!("the request is not text"))?;
        Ok(Arc::new(FileTasksExec::new(request.into(), self.0.clone())))
    }

    fn try_encode(&self, node: Arc<dyn ExecutionPlan>, bytes: &mut Vec<u8>) -> Result<()> {
        let node = node.downcast_ref::<FileTasksExec>().ok_or_else(|| internal_datafusion_err!("an unknown node"))?;
        bytes.extend(node.request.as_bytes());
        Ok(())
    }
}
