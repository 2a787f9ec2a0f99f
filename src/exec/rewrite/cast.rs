//! Casting what an expression gives to the type of its field.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, MapArray, StringViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;
use uuid::Uuid;

use crate::evolve::model::{Column, Type};
use crate::exec::write::{as_column, beyond_type};
use crate::table::format::visit_values;

/// The values as a query would see them in a top-level column. Fails on one that does not fit.
pub(super) fn to_field(values: &ArrayRef, field: &Column) -> Result<ArrayRef> {
    use DataType::*;
    let result: ArrayRef = match (values.data_type(), &field.ty) {
        (Utf8 | LargeUtf8 | Utf8View, Type::Uuid) => {
            let parse = |text: &str| Uuid::parse_str(text).map_err(|_| exec_datafusion_err!("it is not a UUID"));
            let texts = cast(values, &Utf8View)?;
            let ids =
                texts.as_string_view().iter().map(|text| text.map(parse).transpose()).collect::<Result<Vec<_>>>()?;
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids.into_iter(), 16)?)
        }
        (FixedSizeBinary(16), Type::String) => {
            let ids = values.as_fixed_size_binary().iter();
            Arc::new(ids.map(|id| Some(Uuid::from_slice(id?).ok()?.to_string())).collect::<StringViewArray>())
        }
        _ => as_column(values, field)?,
    };
    // Arithmetic can exceed the precision of its type, and a cast to the same type looks at no value.
    let mut outcome = Ok(());
    visit_values(field, &result, &mut |field, values| {
        if outcome.is_ok() {
            outcome = check_values(values, &field.ty);
        }
    })?;
    outcome.map(|()| result)
}

fn check_values(values: &ArrayRef, ty: &Type) -> Result<()> {
    match ty {
        Type::Decimal { precision, .. } => {
            Ok(values.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision)?)
        }
        Type::Time if beyond_type(values).is_some() => exec_err!("a TIME ends before midnight, and has no leap second"),
        Type::Map(_) if repeats_a_key(values.as_map())? => exec_err!("two keys of the map are now the same"),
        _ => Ok(()),
    }
}

fn repeats_a_key(maps: &MapArray) -> Result<bool> {
    let converter = RowConverter::new(vec![SortField::new(maps.key_type().clone())])?;
    let keys = converter.convert_columns(&[maps.keys().clone()])?;
    let mut ranges = maps.offsets().windows(2).enumerate().filter(|(row, _)| maps.is_valid(*row));
    Ok(ranges.any(|(_, ends)| !(ends[0]..ends[1]).map(|at| keys.row(at as usize)).all_unique()))
}
