//! Some of DataFusion's functions leave items under a NULL list, and others then take those for the list's own.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::exec::values::arrays::compacted;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::typed::Typed;

/// The argument of one of DataFusion's functions, with nothing under its NULL lists.
pub(in crate::exec::values) fn emptied(argument: Typed) -> Typed {
    if !matches!(argument.ty(), DataType::List(_)) || argument.literal().is_some() {
        return argument;
    }
    Kernel::new("emptied", argument.ty().clone(), |lists, _| empty_nulls(&lists[0])).call(vec![argument])
}

fn empty_nulls(values: &ArrayRef) -> Result<ArrayRef> {
    let Some(lists) = values.as_list_opt::<i32>() else { return Ok(values.clone()) };
    let (field, offsets, items, nulls) = lists.clone().into_parts();
    let hides_items = |row: usize| lists.is_null(row) && lists.value_length(row) > 0;
    let lists: ArrayRef = Arc::new(ListArray::try_new(field, offsets, empty_nulls(&items)?, nulls)?);
    if lists.null_count() > 0 && (0..lists.len()).any(hides_items) { compacted(&lists) } else { Ok(lists) }
}

#[test]
fn datafusion_still_has_the_fault() {
    let query =
        "CREATE TABLE t (x BIGINT[]) AS VALUES (NULL), ([1, 2]); SELECT array_append(array_pop_back(x), 7) FROM t";
    assert_eq!(super::by_datafusion(query), "[NULL, 7] [1, 7]");
}
