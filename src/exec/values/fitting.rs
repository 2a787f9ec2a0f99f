//! The function that stands in for an `INSERT`'s cast to a column's type.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::evolve::model::{Column, Name};
use crate::exec::write::fit;
use crate::table::format::{arrow_type, cause};

pub(crate) fn fitted(value: Expr, column: &Column) -> Expr {
    let function = Fit { column: column.clone().into(), signature: Signature::any(1, Volatility::Immutable) };
    ScalarUDF::from(function).call(vec![value])
}

#[derive(Debug, PartialEq)]
struct Fit {
    column: Arc<Column>,
    signature: Signature,
}

impl Eq for Fit {}

impl Hash for Fit {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.column.id.hash(state);
    }
}

impl ScalarUDFImpl for Fit {
    fn name(&self) -> &str {
        "fit_column"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(arrow_type(&self.column.ty))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (given, name) = (arguments.args[0].to_array(arguments.number_rows)?, Name::exact(&self.column.name));
        let values = fit(given.data_type(), &self.column, &name.to_string())?.apply(&given);
        Ok(values.map_err(|error| ArrowError::CastError(format!("In column {name}: {}", cause(&error))))?.into())
    }
}
