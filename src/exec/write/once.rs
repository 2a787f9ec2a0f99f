//! A stream as the input of a plan that runs once.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream;

pub(crate) fn plan_of(rows: SendableRecordBatchStream) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = rows.schema();
    let partition = Arc::new(Once(schema.clone(), Mutex::new(Some(rows))));
    Ok(Arc::new(StreamingTableExec::try_new(schema, vec![partition], None, [], false, None)?))
}

pub(crate) fn table_of(rows: SendableRecordBatchStream) -> Result<Arc<dyn TableProvider>> {
    let schema = rows.schema();
    Ok(Arc::new(StreamingTable::try_new(schema.clone(), vec![Arc::new(Once(schema, Mutex::new(Some(rows))))])?))
}

struct Once(SchemaRef, Mutex<Option<SendableRecordBatchStream>>);

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let again = || stream::iter([internal_err!("the rows have been read")]);
        let rows = self.1.lock().unwrap_or_else(PoisonError::into_inner).take();
        rows.unwrap_or_else(|| Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), again())))
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Once")
    }
}
