//! The crate's errors as DB-API exceptions.

use datafusion::error::DataFusionError;
use datafusion_evolve::Error;
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::plan::to_python;

import_exception!(datafusion_evolve._errors, BlockedError);
import_exception!(datafusion_evolve._errors, ConflictError);
import_exception!(datafusion_evolve._errors, DatabaseError);
import_exception!(datafusion_evolve._errors, DataError);
import_exception!(datafusion_evolve._errors, InterfaceError);
import_exception!(datafusion_evolve._errors, InternalError);
import_exception!(datafusion_evolve._errors, NotSupportedError);
import_exception!(datafusion_evolve._errors, OperationalError);
import_exception!(datafusion_evolve._errors, ProgrammingError);
import_exception!(datafusion_evolve._errors, UnknownOutcomeError);

pub fn exception(py: Python, error: Error) -> PyErr {
    let text = error.to_string();
    match error {
        Error::Syntax { .. } | Error::Invalid(_) | Error::NotFound(_) | Error::AlreadyExists(_) => {
            ProgrammingError::new_err(text)
        }
        Error::Blocked(plan) => match to_python(py, &plan) {
            Ok(plan) => BlockedError::new_err((text, plan.unbind())),
            Err(error) => error,
        },
        Error::Conflict(_) => ConflictError::new_err(text),
        Error::UnknownOutcome(_) => UnknownOutcomeError::new_err(text),
        Error::Storage { .. } | Error::Damaged { .. } | Error::Unfinished(_) | Error::Interrupted => {
            OperationalError::new_err(text)
        }
        Error::Unsupported(_) => NotSupportedError::new_err(text),
        Error::DataFusion(error) => from_datafusion(&error, text),
        _ => DatabaseError::new_err(text),
    }
}

fn from_datafusion(error: &DataFusionError, text: String) -> PyErr {
    use DataFusionError::*;
    match error.find_root() {
        SQL(..) | Plan(_) | SchemaError(..) | Configuration(_) => ProgrammingError::new_err(text),
        ArrowError(..) | Execution(_) => DataError::new_err(text),
        IoError(_) | ObjectStore(_) | ParquetError(_) | ResourcesExhausted(_) => OperationalError::new_err(text),
        NotImplemented(_) => NotSupportedError::new_err(text),
        Internal(_) => InternalError::new_err(text),
        _ => DatabaseError::new_err(text),
    }
}
