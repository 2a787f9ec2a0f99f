//! The expression of a `USING`.

use std::fmt;

use super::{Column, Name};

/// A scalar SQL expression that gives a column its values. It displays as SQL, on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expression(pub(crate) String);

impl Expression {
    /// Whether the two differ at most in blanks and letter case, outside quotes.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let plain = |sql: &str| -> String {
            let fold = |(place, part): (usize, &str)| match place % 2 {
                0 => part.replace(char::is_whitespace, "").to_lowercase(),
                _ => format!("'{part}'"),
            };
            sql.split('\'').enumerate().map(fold).collect()
        };
        plain(&self.0) == plain(&other.0)
    }

    /// The columns whose names occur in the expression as words. They include all that it reads.
    pub(crate) fn mentioned(&self, columns: &[Column]) -> Vec<Column> {
        let sql = self.0.to_lowercase();
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let has_word = |word: &str| {
            let mut places = sql.match_indices(word).map(|(at, _)| (&sql[..at], &sql[at + word.len()..]));
            places.any(|(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word))
        };
        let is_mentioned = |column: &&Column| {
            has_word(&column.name.to_lowercase()) || has_word(&Name::exact(&column.name).to_string().to_lowercase())
        };
        columns.iter().filter(is_mentioned).cloned().collect()
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
