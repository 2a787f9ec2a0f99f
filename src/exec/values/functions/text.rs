//! Functions on text.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use super::call::{Call, each_row};
use crate::exec::values::arrays::{longs, texts};
use crate::exec::values::kernel::Kernel;
use crate::exec::values::refuse;
use crate::exec::values::typed::Typed;

const FROM_THE_END: &str = "substr with a negative start counts from the end in Spark and DuckDB, and from before the \
                            start in DataFusion. Write right(text, n) for the last n characters, or start at 1";

/// DataFusion's own function, on the text that our casts give.
pub(super) fn of_texts(mut call: Call) -> Result<Typed> {
    let arguments = std::mem::take(&mut call.arguments);
    call.with(arguments.into_iter().map(|argument| call.text(argument)).try_collect()?)
}

pub(super) fn substring(mut call: Call) -> Result<Typed> {
    let start = call.arguments.remove(1);
    let checked = Kernel::new("start", DataType::Int64, |arguments, outcomes| {
        let starts = longs(&arguments[0])?;
        let start = |row| if starts.value(row) < 0 { Err(FROM_THE_END.into()) } else { Ok(Some(starts.value(row))) };
        Ok(Arc::new(each_row::<_, Int64Array>(arguments, outcomes, start)))
    });
    if start.literal_integer().is_some_and(|start| start < 0) {
        refuse!("{FROM_THE_END}.");
    }
    call.arguments.insert(1, checked.call(vec![start]));
    call.keep()
}

/// DataFusion finds the empty text between all characters.
pub(super) fn replace(mut call: Call) -> Result<Typed> {
    let [text, old, new] = call.take()?;
    let text = call.text(text)?;
    if old.literal_text().is_some_and(|old| !old.is_empty()) {
        return call.with(vec![text, old, new]);
    }
    let kernel = Kernel::new("replace_text", DataType::Utf8View, |arguments, outcomes| {
        let (text, old, new) = (texts(&arguments[0])?, texts(&arguments[1])?, texts(&arguments[2])?);
        Ok(Arc::new(each_row::<Cow<str>, StringViewArray>(arguments, outcomes, |row| {
            Ok(Some(match old.value(row) {
                "" => text.value(row).into(),
                old => text.value(row).replace(old, new.value(row)).into(),
            }))
        })))
    });
    Ok(kernel.call(vec![text, old, new]))
}
