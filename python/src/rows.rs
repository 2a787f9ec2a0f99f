//! A statement's rows: read as far as they are asked for, and kept.

use std::sync::{Mutex, PoisonError};

use arrow_pyarrow::PyArrowType;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion_evolve::{Error, Result};
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::wait::{until, wait};

#[pyclass(frozen)]
pub struct Rows {
    schema: SchemaRef,
    state: Mutex<State>,
}

struct State {
    batches: Vec<RecordBatch>,
    /// The stream of the other rows; `None` after the last row. A failure stays, so that a part of the rows never
    /// passes for all.
    rest: Result<Option<SendableRecordBatchStream>>,
}

impl Rows {
    /// Reads the first rows at once, so that most faults show where the statement was run.
    pub async fn start(stream: SendableRecordBatchStream) -> Result<Self> {
        let schema = stream.schema();
        let mut state = State { batches: vec![], rest: Ok(Some(stream)) };
        state.read_through(0).await?;
        Ok(Self { schema, state: Mutex::new(state) })
    }
}

impl Default for Rows {
    fn default() -> Self {
        Self { schema: Schema::empty().into(), state: Mutex::new(State { batches: vec![], rest: Ok(None) }) }
    }
}

impl State {
    async fn read_through(&mut self, index: usize) -> Result<()> {
        while self.batches.len() <= index {
            let Some(mut stream) = self.rest.as_mut().map_err(|error| error.clone())?.take() else { break };
            // Stands if this future is dropped. The stream goes with it, and so the query stops.
            self.rest = Err(Error::Invalid("The query was interrupted. Run it again.".into()));
            let next = stream.try_next().await.map_err(Error::from);
            self.rest = next.clone().map(|batch| batch.map(|_| stream));
            self.batches.extend(next?.filter(|batch| batch.num_rows() > 0));
        }
        Ok(())
    }
}

#[pymethods]
impl Rows {
    #[getter]
    fn schema(&self) -> PyArrowType<Schema> {
        PyArrowType(Schema::clone(&self.schema))
    }

    fn batch(&self, py: Python, index: usize) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        let state = &mut *self.state.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        if state.batches.len() <= index && !matches!(state.rest, Ok(None)) {
            wait(py, async |stop| until(stop, state.read_through(index)).await)?;
        }
        Ok(state.batches.get(index).cloned().map(PyArrowType))
    }
}
