//! Functions on lists, maps and structs. DataFusion's are right once their arguments have the right type in common.

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions_nested::array_compact::array_compact_udf;
use datafusion::functions_nested::extract::array_element_udf;
use datafusion::functions_nested::map_extract::map_extract_udf;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::call::Call;
use crate::exec::values::cast::CastKind;
use crate::exec::values::family::{Family, list_of, map_entry};
use crate::exec::values::kernel::Kernel;
use crate::exec::values::refuse;
use crate::exec::values::rules::Use;
use crate::exec::values::typed::Typed;
use crate::table::format::{list_item, masked};

/// For a function whose arguments are all items, or all lists.
pub(super) fn alike(mut call: Call) -> Result<Typed> {
    let elements = std::mem::take(&mut call.arguments);
    call.with(call.rules.unified(elements, Use::Choose)?)
}

pub(super) fn add_element(call: Call) -> Result<Typed> {
    match call.name {
        "array_prepend" => with_common_element(call, 1, &[0]),
        "array_resize" => with_common_element(call, 0, &[2]),
        _ => with_common_element(call, 0, &[1]),
    }
}

pub(super) fn find_element(call: Call) -> Result<Typed> {
    let positions: &[usize] = if call.name.starts_with("array_replace") { &[1, 2] } else { &[1] };
    with_common_element(call, 0, positions)
}

/// Gives the items of the argument at `list`, and those of the arguments at `elements` that are there, one type.
fn with_common_element(mut call: Call, list: usize, elements: &[usize]) -> Result<Typed> {
    let item = list_item(call.arguments[list].ty()).map_or(DataType::Null, |item| item.data_type().clone());
    let given = elements.iter().filter_map(|at| call.arguments.get(*at).cloned());
    let alike =
        call.rules.unified([Typed::variable(String::new(), item)].into_iter().chain(given).collect(), Use::Choose)?;
    if list_item(call.arguments[list].ty()).is_some_and(|item| item.data_type() != alike[0].ty()) {
        call.arguments[list] = call.cast(call.arguments[list].clone(), &list_of(alike[0].ty().clone()))?;
    }
    elements.iter().zip(alike.into_iter().skip(1)).for_each(|(at, element)| call.arguments[*at] = element);
    call.keep()
}

pub(super) fn of_doubles(mut call: Call) -> Result<Typed> {
    let lists = std::mem::take(&mut call.arguments);
    call.with(lists.into_iter().map(|list| call.convert(list, &list_of(DataType::Float64))).try_collect()?)
}

pub(super) fn join(mut call: Call) -> Result<Typed> {
    fn of_texts(ty: &DataType) -> DataType {
        list_item(ty).map_or(DataType::Utf8, |item| list_of(of_texts(item.data_type())))
    }
    call.arguments[0] = call.cast(call.arguments[0].clone(), &of_texts(call.arguments[0].ty()))?;
    call.keep()
}

/// DataFusion's `array_any_value` reads past the end of an empty list.
pub(super) fn first_value(mut call: Call) -> Result<Typed> {
    let [list] = call.take()?;
    call.scalar(array_element_udf(), vec![call.scalar(array_compact_udf(), vec![list])?, Typed::constant(1i64)])
}

/// DataFusion's own fails if just the keys, or just the values, are constants.
pub(super) fn map(call: Call) -> Result<Typed> {
    call.strictly(call.arguments.clone())
}

/// `array_has_all` and `array_has_any`, which may take a NULL list for an empty one.
pub(super) fn has_items(call: Call) -> Result<Typed> {
    call.strictly(call.rules.unified(call.arguments.clone(), Use::Choose)?)
}

/// `s.x` and `m['k']`.
pub(super) fn field(mut call: Call) -> Result<Typed> {
    if let [map, key] = &call.arguments[..]
        && let Some([ty, _]) = map_entry(map.ty())
    {
        call.arguments[1] = call.rules.cast(key.clone(), ty, CastKind::Lossless)?;
        // DataFusion looks up only constants.
        return if call.arguments[1].literal().is_some() { call.keep() } else { element(call) };
    }
    let is_masked = |expr: &Expr| match expr {
        Expr::ScalarFunction(inner) => ["get_field", "named_struct", "struct"].contains(&inner.name()),
        other => matches!(other, Expr::Column(_) | Expr::OuterReferenceColumn(..)),
    };
    // DataFusion takes a field without looking at its struct, and a computed NULL may have anything there.
    if !call.arguments[0].expr().is_some_and(is_masked) {
        let mask = Kernel::new("masked", call.arguments[0].ty().clone(), |structs, _| match structs[0].nulls() {
            Some(nulls) => masked(&structs[0], nulls),
            None => Ok(structs[0].clone()),
        });
        call.arguments[0] = mask.call(vec![call.arguments[0].clone()]);
    }
    call.keep()
}

/// Spark's `element_at`: a map's value, or a list's item. DataFusion's gives a list of the value.
pub(super) fn element(mut call: Call) -> Result<Typed> {
    let [container, key] = call.take()?;
    match (container.family(), key.family()) {
        (Family::List, Family::Integer | Family::Null) => call.scalar(array_element_udf(), vec![container, key]),
        (Family::List, _) => refuse!("The place of an item in a list is an integer, counted from 1."),
        _ => {
            let found = call.scalar(map_extract_udf(), vec![container, key])?;
            call.scalar(array_element_udf(), vec![found, Typed::constant(1i64)])
        }
    }
}
