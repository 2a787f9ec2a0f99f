//! Tokenizes SQL text, once, and finds its statements and comments.

use std::ops::Range;
use std::sync::Arc;

use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenizerError, Whitespace};

use super::cursor::{Cursor, error_at};
use super::lexer::{Lexeme, tokenize};
use super::{ParseOptions, Statement, spark_text};
use crate::error::{Error, Result};

/// A half of a migration file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    Up,
    Down,
}

impl Direction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Down => "down",
        }
    }
}

/// SQL text and its tokens, blanks included.
pub(crate) struct Script {
    pub(super) text: String,
    pub(super) tokens: Vec<Lexeme>,
}

/// A `--` comment.
pub(crate) struct Comment<'a> {
    /// Its place among the script's tokens.
    pub index: usize,
    pub line: u64,
    pub text: &'a str,
}

impl Comment<'_> {
    /// The half of a migration file that this comment opens, if it is a marker.
    pub fn marker(&self) -> Option<Direction> {
        let (word, name) = self.text.split_once(':')?;
        let is_marker = |direction: &Direction| {
            word.trim().eq_ignore_ascii_case("migrate") && name.trim().eq_ignore_ascii_case(direction.name())
        };
        [Direction::Up, Direction::Down].into_iter().find(is_marker)
    }

    /// Whether it was likely meant for a marker: `-- migrate down`, `-- migrate:dwon`, `-- +goose Down`, `-- down`.
    pub fn resembles_marker(&self) -> bool {
        let text = self.text.to_ascii_lowercase();
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let is_tool = |word: &str| word == "goose" || strsim::damerau_levenshtein(word, "migrate") <= 3;
        text.starts_with("migrate:")
            || matches!(words[..], ["down"])
            || matches!(words[..], [tool, "down"] if is_tool(tool))
    }
}

impl Script {
    pub fn new(text: &str) -> Result<Arc<Self>> {
        let script = Self::tokenize(text).map_err(|error| explain(error, text))?;
        // The tokenizer ends a comment at LF only, so such a comment would hide the statements after it.
        if let Some(comment) = script.comments().find(|comment| comment.text.contains('\r')) {
            let message = "lines end in a bare CR. Save the file with LF or CRLF line ends.";
            return Err(error_at(script.tokens[comment.index].span().start, message));
        }
        Ok(Arc::new(script))
    }

    pub(super) fn tokenize(text: &str) -> Result<Self, TokenizerError> {
        let mut text = text.trim_start_matches('\u{feff}').to_owned();
        if text.starts_with("#!") {
            text.replace_range(..2, "--");
        }
        let text = spark_text::standardize(text, Self::parses);
        Ok(Self { tokens: tokenize(&text)?, text })
    }

    /// Whether the first statement of `text` parses as it is.
    fn parses(text: &str) -> bool {
        let Ok(tokens) = tokenize(text) else { return false };
        let script = Arc::new(Self { tokens, text: text.into() });
        let statements = script.statements(0..script.token_count());
        statements.first().is_some_and(|first| first.parse(&ParseOptions::default()).is_ok())
    }

    pub(super) fn cursor<'a>(&'a self, options: ParseOptions<'a>) -> Cursor<'a> {
        Cursor::new(&self.text, &self.tokens, options)
    }

    pub fn token_count(&self) -> usize {
        self.tokens.len()
    }

    pub fn comments(&self) -> impl Iterator<Item = Comment<'_>> {
        self.tokens.iter().enumerate().filter_map(|(index, token)| match token.kind() {
            Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => {
                Some(Comment { index, line: token.span().start.line, text: comment.trim() })
            }
            _ => None,
        })
    }

    /// The statements among these tokens, without the empty ones.
    pub fn statements(self: &Arc<Self>, tokens: Range<usize>) -> Vec<Statement> {
        let mut offsets = Offsets::new(&self.text);
        let mut start = tokens.start;
        let mut statements = Vec::new();
        for piece in self.tokens[tokens].split(|token| matches!(token.kind(), Token::SemiColon)) {
            let first = piece.iter().position(|token| !token.is_blank());
            let last = piece.iter().rposition(|token| !token.is_blank());
            if let Some((first, last)) = first.zip(last) {
                statements.push(Statement {
                    script: Arc::clone(self),
                    tokens: start + first..start + last + 1,
                    bytes: offsets.of(piece[first].span().start)..offsets.of(piece[last].span().end),
                });
            }
            start += piece.len() + 1;
        }
        statements
    }
}

/// Whether more text could resolve the error.
pub(super) fn is_unclosed(error: &TokenizerError) -> bool {
    error.message.starts_with("Unterminated") || error.message.contains("EOF")
}

fn explain(error: TokenizerError, text: &str) -> Error {
    let hint = if is_unclosed(&error) && text.contains("\\'") {
        " Write a quote inside a string as '', not as \\'."
    } else {
        ""
    };
    error_at(error.location, format!("{}.{hint}", error.message.trim_end_matches('.')))
}

/// Turns ascending lines and columns into byte offsets, in one pass over the text.
struct Offsets<'a> {
    rest: &'a str,
    /// The line and column at which `rest` begins.
    location: Location,
    length: usize,
}

impl<'a> Offsets<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text, location: Location::new(1, 1), length: text.len() }
    }

    fn of(&mut self, target: Location) -> usize {
        while self.location.line < target.line {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
            self.location = Location::new(self.location.line + 1, 1);
        }
        if self.location < target {
            let mut characters = self.rest.chars();
            characters.nth((target.column - self.location.column - 1) as usize);
            self.rest = characters.as_str();
            self.location = target;
        }
        self.length - self.rest.len()
    }
}
