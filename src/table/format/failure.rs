//! The wording of a failure to compute or cast a value.

use datafusion::error::DataFusionError;

use crate::error::Error;

/// The most characters of a value that a message shows.
const SHOWN_LENGTH: usize = 200;

/// The error's own words, without the kinds of error that it is wrapped in.
pub(crate) fn cause(error: &DataFusionError) -> String {
    if let Some(Error::Invalid(ours)) = Error::within(error) {
        return ours.trim_end_matches('.').into();
    }
    let text = match error.find_root() {
        DataFusionError::ArrowError(error, _) => error.to_string(),
        DataFusionError::External(error) => error.to_string(),
        other => other.message().into_owned(),
    };
    let text = text.lines().next().unwrap_or_default();
    let text = text.split_once(" error: ").filter(|(kind, _)| kind.len() < 20).map_or(text, |(_, text)| text);
    abridge(text.trim_end_matches('.'))
}

pub(crate) fn abridge(text: &str) -> String {
    text.char_indices().nth(SHOWN_LENGTH).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
