//! The function that stands in for a `CAST` or `TRY_CAST` whose result is stored, where Arrow's would change a value.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::table::format::{OnMisfit, cast_exactly, is_inexact};

pub(super) fn exact(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let (value, on_misfit) = match expr {
        Expr::Cast(cast) => (&*cast.expr, OnMisfit::Fail),
        Expr::TryCast(cast) => (&*cast.expr, OnMisfit::Null),
        // DataFusion turns these into casts later.
        Expr::ScalarFunction(call) => match call.name() {
            "arrow_cast" | "cast_to_type" => (call.args.first()?, OnMisfit::Fail),
            "arrow_try_cast" | "try_cast_to_type" => (call.args.first()?, OnMisfit::Null),
            _ => return None,
        },
        _ => return None,
    };
    let to = expr.get_type(schema).ok()?;
    is_inexact(&value.get_type(schema).ok()?, &to).then(|| {
        let name = format!("{}[{to}]", if on_misfit == OnMisfit::Null { "try_cast" } else { "cast" });
        let function = ExactCast { name, to, on_misfit, signature: Signature::any(1, Volatility::Immutable) };
        ScalarUDF::from(function).call(vec![value.clone()])
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ExactCast {
    name: String,
    to: DataType,
    on_misfit: OnMisfit,
    signature: Signature,
}

impl ScalarUDFImpl for ExactCast {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = self.on_misfit == OnMisfit::Null || call.arg_fields[0].is_nullable();
        Ok(Field::new(self.name(), self.to.clone(), is_nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(cast_exactly(&call.args[0].to_array(call.number_rows)?, &self.to, self.on_misfit)?.into())
    }
}
