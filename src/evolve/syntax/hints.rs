//! Adds the fix to those of DataFusion's errors that lack one.

use datafusion::arrow::error::ArrowError;
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::error::Error;

const DEFAULT: &str = "To give a column its default, leave it out of the INSERT's list of columns.";
const MISFIT: &str = "Change the value, or the type that must hold it.";
const QUOTES: &str = "Double quotes make a name. If this is text, put it in single quotes.";

pub(super) fn with_hint(error: Error, statement: Cursor) -> Error {
    let Error::DataFusion(cause) = &error else { return error };
    let hinted = match cause.find_root() {
        DataFusionError::SchemaError(fault, _) if let SchemaError::FieldNotFound { field, .. } = &**fault => {
            for_missing(field, statement).map(|hint| DataFusionError::Plan(format!("{fault} {hint}")))
        }
        DataFusionError::ArrowError(fault, _) if let ArrowError::CastError(fault) = &**fault => {
            Some(ArrowError::CastError(format!("{}. {MISFIT}", fault.trim_end_matches('.'))).into())
        }
        _ => None,
    };
    hinted.map_or(error, Error::from)
}

/// A hint at what may have been meant by a name that is no column.
fn for_missing(column: &Column, mut cursor: Cursor) -> Option<&'static str> {
    let is_insert = cursor.at("INSERT");
    while column.relation.is_none() && !cursor.at_end() {
        if is_insert && column.name.eq_ignore_ascii_case("default") && cursor.at("DEFAULT") {
            return Some(DEFAULT);
        }
        if matches!(cursor.peek(), Token::Word(word) if word.quote_style == Some('"') && word.value == column.name) {
            return Some(QUOTES);
        }
        cursor.advance();
    }
    None
}
