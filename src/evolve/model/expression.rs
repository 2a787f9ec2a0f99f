//! The expression of a `USING`.

use std::collections::HashMap;
use std::fmt;

use itertools::Itertools;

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
}

/// Finds the columns that expressions mention, in a time that does not depend on the number of columns.
pub(crate) struct Mentions<'a> {
    columns: &'a [Column],
    /// The places of the columns, by the longest word in their names. A name without any has the empty one.
    by_word: HashMap<String, Vec<usize>>,
}

impl<'a> Mentions<'a> {
    pub fn of(columns: &'a [Column]) -> Self {
        let word = |column: &Column| {
            words(&column.name.to_lowercase()).max_by_key(|word| word.len()).unwrap_or_default().to_owned()
        };
        Self { columns, by_word: columns.iter().map(word).zip(0..).into_group_map() }
    }

    /// The columns whose names occur in the expression as words. They include all that it reads.
    pub fn by(&self, expression: &Expression) -> Vec<Column> {
        let sql = expression.0.to_lowercase();
        let has_word = |word: &str| {
            let mut places = sql.match_indices(word).map(|(at, _)| (&sql[..at], &sql[at + word.len()..]));
            places.any(|(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word))
        };
        let is_mentioned = |column: &&Column| {
            has_word(&column.name.to_lowercase()) || has_word(&Name::exact(&column.name).to_string().to_lowercase())
        };
        let candidates = words(&sql).chain([""]).unique().filter_map(|word| self.by_word.get(word)).flatten();
        candidates.sorted().map(|place| &self.columns[*place]).filter(is_mentioned).cloned().collect()
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !is_in_word(letter))
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
