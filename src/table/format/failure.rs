//! The wording of a failure to compute or cast a value.

use datafusion::error::DataFusionError;

use super::arrow_type;
use crate::evolve::model::Type;

/// The most characters of a value that a message shows.
const SHOWN_LENGTH: usize = 200;

/// The error's own words, without the kinds of error that it is wrapped in.
pub(crate) fn cause(error: &DataFusionError) -> String {
    let text = match error.find_root() {
        DataFusionError::ArrowError(error, _) => error.to_string(),
        DataFusionError::External(error) => error.to_string(),
        other => other.message().into_owned(),
    };
    let text = text.lines().next().unwrap_or_default();
    let text = text.split_once(" error: ").filter(|(kind, _)| kind.len() < 20).map_or(text, |(_, text)| text);
    abridge(&with_sql_type(text.trim_end_matches('.')))
}

/// The message with the SQL name of its type. A failed cast ends in Arrow's name, which the user has not typed.
fn with_sql_type(text: &str) -> String {
    let respell = |ty: Type| {
        let name = arrow_type(&ty);
        let start = text
            .strip_suffix(&format!(" to value of {name} type"))
            .or(text.strip_suffix(&format!(" to type {name}")))?;
        Some(format!("{start} to {ty}"))
    };
    if let Some(start) = text.strip_suffix(" to value of Decimal128(38, 10) type") {
        return format!("{start} to DECIMAL, which is written as -1234.50");
    }
    let types = [Type::Boolean, Type::Int, Type::Long, Type::Float, Type::Double, Type::Date];
    types.into_iter().find_map(respell).unwrap_or_else(|| text.into())
}

pub(crate) fn abridge(text: &str) -> String {
    text.char_indices().nth(SHOWN_LENGTH).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
