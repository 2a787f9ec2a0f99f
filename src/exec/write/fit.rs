//! Fitting values to a column's type, with the fields of structs matched by name.

use std::collections::HashMap;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, DecimalType, FieldRef, Fields, Time64MicrosecondType};

use crate::error::{Result, invalid, suggestion};
use crate::evolve::model::{Column, Name, Type};
use crate::table::format::{Part, Reshape, arrow_type, default_value, list_item, ticks_per_hour};

/// The reshape that makes `column`, which is at `path`, of values of type `given`.
pub(crate) fn fit(given: &DataType, column: &Column, path: &str) -> Result<Reshape> {
    use DataType::*;
    Ok(match (given, &column.ty, arrow_type(&column.ty)) {
        (Struct(given), Type::Struct(fields), Struct(wanted)) => Reshape::Struct(wanted, parts(given, fields, path)?),
        (_, Type::List(element), List(wanted)) if let Some(item) = list_item(given) => {
            Reshape::List(wanted, fit(item.data_type(), element, &format!("{path}.element"))?.into())
        }
        (Map(given, _), Type::Map(entry), Map(ref wanted, _))
            if let (Struct(given), Struct(fields)) = (given.data_type(), wanted.data_type()) =>
        {
            let part = |(position, (given, field)): (usize, (&FieldRef, &Column))| {
                Ok(Part::Input(position, fit(given.data_type(), field, &format!("{path}.{}", field.name))?))
            };
            let parts = given.iter().zip(entry.iter()).enumerate().map(part).collect::<Result<_>>()?;
            Reshape::Map(wanted.clone(), Reshape::Struct(fields.clone(), parts).into())
        }
        (_, _, wanted) => Reshape::Cast(wanted),
    })
}

fn parts(given: &Fields, fields: &[Column], path: &str) -> Result<Vec<Part>> {
    let exact: HashMap<_, _> = fields.iter().enumerate().map(|(at, field)| (field.name.clone(), at)).collect();
    let folded: HashMap<_, _> = exact.iter().map(|(name, at)| (name.to_lowercase(), *at)).collect();
    let find = |name: &String| exact.get(name).or_else(|| folded.get(&name.to_lowercase())).copied();
    // `struct(1, 2)` names its fields c0 and c1.
    let is_unnamed =
        given.iter().enumerate().all(|(at, field)| *field.name() == format!("c{at}") && find(field.name()).is_none());
    if is_unnamed && given.len() != fields.len() {
        invalid!("{path} has {} fields, but is given {}. Name them, as in {{a: 1}}.", fields.len(), given.len());
    }
    let mut sources = vec![None; fields.len()];
    for (position, field) in given.iter().enumerate() {
        let name = Name::exact(field.name());
        let Some(target) = (if is_unnamed { Some(position) } else { find(field.name()) }) else {
            let nearest = suggestion(field.name(), fields.iter().map(|field| field.name.as_str()));
            invalid!(
                "{path} has no field {name}, so its values would be lost. Add the field, or leave it out.{nearest}"
            );
        };
        if sources[target].replace(position).is_some() {
            invalid!("{path} is given its field {name} twice. Keep one.");
        }
    }
    let part = |(field, source): (&Column, Option<usize>)| {
        let path = format!("{path}.{}", Name::exact(&field.name));
        Ok(match source {
            Some(position) => Part::Input(position, fit(given[position].data_type(), field, &path)?),
            None => Part::Constant(default_value(field, |field| &field.write_default)?),
        })
    };
    fields.iter().zip(sources).map(part).collect()
}

/// A value that the array's type rules out. Arrow does not check them, nor does DataFusion's arithmetic.
pub(crate) fn beyond_type(values: &ArrayRef) -> Option<String> {
    match *values.data_type() {
        DataType::Decimal128(precision, scale) => {
            let mut digits = values.as_primitive::<Decimal128Type>().iter().flatten();
            let too_many = digits.find(|digits| !Decimal128Type::is_valid_decimal_precision(*digits, precision))?;
            Some(Decimal128Type::format_decimal(too_many, u8::MAX, scale))
        }
        DataType::Time64(unit) => {
            let mut ticks = values.as_primitive::<Time64MicrosecondType>().iter().flatten();
            ticks.find(|ticks| !(0..24 * ticks_per_hour(unit)).contains(ticks)).map(|ticks| format!("{ticks} µs"))
        }
        _ => None,
    }
}
