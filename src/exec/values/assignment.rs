//! The store assignment: from an array to the values of a column.

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, Scalar, new_null_array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;

use super::arrays::in_form;
use super::cast::{CastKind, Conversion, Destination, FieldNames};
use super::outcome::Outcomes;
use super::refuse;
use crate::error::suggestion;
use crate::evolve::model::{Column, Name};
use crate::table::format::{column_type, default_value, visit_values};

/// The values as a query would see them in `column`, and what became of each. A row that failed is NULL.
///
/// Fields match by name, and get their defaults. It fails if no value of the array's type can go into the column.
pub(crate) fn assign(values: &ArrayRef, column: &Column, kind: CastKind) -> Result<(ArrayRef, Outcomes)> {
    let mut outcomes = Outcomes::without_rounding();
    let conversion =
        Conversion::new(values.data_type(), &Destination::of_column(column, column_type(&column.ty), kind))?;
    let values = conversion.apply(values, &mut outcomes)?;
    Ok((outcomes.without_failed(values)?, outcomes))
}

/// The values of each of a table's `columns`, from those of a file, which go by name. Fails if any row does.
pub(crate) fn assign_by_name(given: &[(&str, ArrayRef)], columns: &[Column], rows: usize) -> Result<Vec<ArrayRef>> {
    let names =
        FieldNames::of(&columns.iter().map(|it| Field::new(&it.name, DataType::Null, true)).collect::<Fields>());
    let mut arrays = vec![None; columns.len()];
    for (name, values) in given {
        let Some(at) = names.position(name) else {
            let nearest = suggestion(name, columns.iter().map(|column| column.name.as_str()));
            refuse!(
                "The table has no column {}, so its values would be lost. \
                 To add it: ALTER TABLE .. EVOLVE TO SCHEMA OF 'file' ADD ONLY.{nearest}",
                Name::exact(*name)
            );
        };
        if arrays[at].replace(values.clone()).is_some() {
            refuse!("It has the column {} twice. Keep one.", Name::exact(&columns[at].name));
        }
    }
    let assigned = |(given, column): (Option<ArrayRef>, &Column)| {
        let given = match given {
            // A file's writer may have had to make up a type for a column without values.
            Some(values) if values.logical_null_count() == rows => new_null_array(&DataType::Null, rows),
            Some(values) => values,
            None => default_value(column, |column| &column.write_default)?.to_array_of_size(rows)?,
        };
        let (values, outcomes) = assign(&given, column, CastKind::Load)?;
        outcomes.check()?;
        if let Some(field) = missing_value(column, &values)? {
            refuse!("Column {field} is NOT NULL, but a row has no value for it. Mend the row, or DROP NOT NULL.");
        }
        Ok(values)
    };
    arrays.into_iter().zip(columns).map(assigned).collect()
}

/// The values of a file's column in the rows that give one, and the default in all others. Fails if any row does.
pub(crate) fn assign_or_default(values: &ArrayRef, is_given: &BooleanArray, column: &Column) -> Result<ArrayRef> {
    let (values, outcomes) = assign(values, column, CastKind::Load)?;
    outcomes.check()?;
    let default = default_value(column, |column| &column.write_default)?.to_array()?;
    Ok(zip(is_given, &values, &Scalar::new(in_form(&default, values.data_type())?))?)
}

/// The path of a `NOT NULL` field that lacks a value, if there is one.
fn missing_value(column: &Column, values: &ArrayRef) -> Result<Option<String>> {
    fn path_to(column: &Column, id: i32) -> Option<String> {
        let name = Name::exact(&column.name);
        let below = || column.ty.children().iter().find_map(|child| path_to(child, id));
        if column.id == id { Some(name.to_string()) } else { Some(format!("{name}.{}", below()?)) }
    }
    let mut missing = None;
    if column.walk().any(|field| field.required) {
        visit_values(column, values, &mut |field, values| {
            if field.required && values.logical_null_count() > 0 {
                missing.get_or_insert(field.id);
            }
        })?;
    }
    Ok(missing.and_then(|id| path_to(column, id)))
}
