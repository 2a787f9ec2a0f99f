//! The one column that holds the values of several schemas.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::error::Result;
use crate::evolve::model::{Column, Type};
use crate::sources::walk::{Walk, typed};

/// The column for a value that fits any of `cases`. `has_named_values` says that an `enum` lists strings for it.
pub(super) fn either(walk: &mut Walk, mut cases: Vec<Column>, has_named_values: bool) -> Result<Column> {
    let required = cases.iter().all(|case| case.required);
    cases.retain(|case| case.ty != Type::Unknown || case.unstated().refusal.is_some());
    Ok(of_values(walk, cases, has_named_values)?.with_required(required))
}

fn of_values(walk: &mut Walk, mut cases: Vec<Column>, has_named_values: bool) -> Result<Column> {
    let is_text = |ty: &Type| matches!(ty, Type::String | Type::Date | Type::Time | Type::Timestamptz | Type::Uuid);
    let position = |wanted: fn(&Type) -> bool| cases.iter().position(|case| wanted(&case.ty));
    let number = position(|ty| *ty == Type::Double);
    let decimal = position(|ty| matches!(ty, Type::Decimal { .. }));
    let others_are = |wanted: &dyn Fn(&Type) -> bool| cases.iter().all(|it| it.ty == Type::Double || wanted(&it.ty));
    Ok(match (number, decimal) {
        _ if cases.is_empty() => typed(Type::Unknown),
        _ if let Some(refused) = cases.iter().position(|case| case.unstated().refusal.is_some()) => {
            cases.remove(refused)
        }
        _ if cases.len() == 1 || (!cases[0].ty.is_nested() && cases.iter().map(|case| &case.ty).all_equal()) => {
            cases.remove(0)
        }
        _ if cases.iter().all(|case| case.ty.nests_like(&cases[0].ty)) => merged(walk, cases)?,
        _ if cases.iter().all(|case| matches!(case.ty, Type::Int | Type::Long)) => typed(Type::Long),
        _ if cases.iter().all(|case| is_text(&case.ty)) => typed(Type::String),
        (Some(number), _) if others_are(&|ty| matches!(ty, Type::Int | Type::Long)) => cases.remove(number),
        // Protobuf's enums are described by both their names and their numbers.
        _ if has_named_values && others_are(&|ty| !ty.is_nested()) => typed(Type::String),
        // A number or a string is how pydantic describes a `Decimal`.
        (Some(_), Some(decimal)) if cases.len() == 2 => cases.remove(decimal).or_decimal(0, 0),
        (Some(_), None) if others_are(&|ty| *ty == Type::String) => {
            let remark = format!(
                "{} is a number or a string, such as a Decimal, and so a STRING. For a DECIMAL, add the column first.",
                walk.path()
            );
            typed(Type::String).or_types([Type::Double]).or_decimal(0, 0).with_remark(remark)
        }
        _ => walk.untyped("is a union of several types, which no Iceberg type holds. Use a property for each."),
    })
}

/// Structs, lists or maps as one, with the fields of all. A field that some lack is optional.
fn merged(walk: &mut Walk, mut cases: Vec<Column>) -> Result<Column> {
    let mut fields: IndexMap<&str, Vec<Column>> = IndexMap::new();
    for field in cases.iter().flat_map(|case| case.ty.children()) {
        fields.entry(&field.name).or_default().push(field.clone());
    }
    walk.check_names(fields.keys().copied())?;
    let field = |(name, found): (&str, Vec<Column>)| {
        let is_in_all = found.len() == cases.len();
        let column = walk.field(name, |walk| either(walk, found, false))?;
        Ok(Column { required: column.required && is_in_all, ..column })
    };
    let fields: Vec<Column> = fields.into_iter().map(field).collect::<Result<_>>()?;
    let mut column = cases.swap_remove(0);
    match &mut column.ty {
        Type::Struct(own) => *own = fields,
        other => other.children_mut().clone_from_slice(&fields),
    }
    Ok(column)
}
