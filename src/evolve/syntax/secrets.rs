//! The secrets that a statement may hold, which errors and the history file leave out.

use std::cmp::Reverse;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::{ParseOptions, Statement};
use crate::error::Error;
use crate::evolve::model::secret::{MASK, in_url, is_named_in};

/// The length of the shortest secret to mask. A shorter text would be found in the message's own words.
const SHORTEST: usize = 4;

/// Whether `text` may hold a secret. It goes by the text and not its syntax tree, since a mistyped statement holds the
/// same secret.
#[cfg(feature = "cli")]
pub(crate) fn may_hold_secret(text: &str) -> bool {
    let letters = crate::evolve::model::secret::letters(text);
    // These two cover keys that no list could know.
    let has_key = is_named_in(text) || ["catalog", "options"].iter().any(|key| letters.contains(key));
    let is_setting = ["set", "attach"].iter().any(|start| letters.starts_with(start)) || text.contains('(');
    let has_value = text.contains(['\'', '"', '=', '$']) || (is_setting && !letters.starts_with("select"));
    let mut urls = text.split(":/").skip(1).filter_map(|rest| rest.lines().next());
    (has_key && has_value) || urls.any(|url| url.contains(['@', '?']))
}

impl Statement {
    /// The error without any secret of the statement. DataFusion repeats a statement or a name that it cannot use.
    pub(super) fn conceal(&self, error: Error) -> Error {
        let shown = error.to_string();
        let secrets = self.secrets().into_iter().filter(|secret| secret.len() >= SHORTEST && shown.contains(secret));
        let secrets = secrets.sorted_by_key(|secret| Reverse(secret.len())).collect_vec();
        let mask = |text: &str| secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
        match error {
            error if secrets.is_empty() => error,
            Error::Syntax { line, column, message } => Error::Syntax { line, column, message: mask(&message) },
            Error::Storage { location, message } => {
                Error::Storage { location: mask(&location), message: mask(&message) }
            }
            Error::DataFusion(error) => {
                let text = mask(&error.message());
                Error::from(match error.find_root() {
                    DataFusionError::NotImplemented(_) => DataFusionError::NotImplemented(text),
                    DataFusionError::Execution(_) | DataFusionError::ArrowError(..) => DataFusionError::Execution(text),
                    _ => DataFusionError::Plan(text),
                })
            }
            error => error.in_context(mask),
        }
    }

    fn secrets(&self) -> Vec<String> {
        let mut cursor = self.cursor(&ParseOptions::default());
        let mut secrets = vec![];
        let mut follows_key = false;
        let mut is_all_secret = false;
        let is_ours = cursor.at("ALTER TABLE") || cursor.at("CREATE TABLE") || cursor.at("CREATE OR EVOLVE");
        let is_query = cursor.at("SELECT") || cursor.at("WITH") || cursor.at("INSERT") || cursor.at("EXPLAIN");
        // Elsewhere a name such as `token` is a column, and what follows it is no secret.
        let mut takes_keys = !is_ours && !is_query;
        while !cursor.at_end() {
            takes_keys |= cursor.at("TBLPROPERTIES");
            let quoted = cursor.peek_string().or_else(|| match cursor.peek() {
                Token::Word(word) if word.quote_style.is_some() => Some(word.value.clone()),
                _ => None,
            });
            let is_quoted = quoted.is_some();
            let text = quoted.or_else(|| cursor.word().map(String::from)).or_else(|| match cursor.peek() {
                Token::Number(digits, _) => Some(digits.clone()),
                _ => None,
            });
            if let Some(text) = text
                && !cursor.at("TO")
            {
                secrets.extend(in_url(&text).map(String::from));
                let is_key = takes_keys && is_named_in(&text);
                // A connection string holds its key and its value.
                if follows_key || is_quoted && (is_all_secret || is_key && text.contains('=')) {
                    secrets.extend([text.replace('\'', "''"), text]);
                }
                is_all_secret |= takes_keys && (cursor.at("SECRET") || cursor.at("CREDENTIALS"));
                follows_key = is_key || (follows_key && is_quoted);
            } else if *cursor.peek() != Token::Eq && !cursor.at("TO") {
                follows_key = false;
            }
            cursor.advance();
        }
        secrets
    }
}
