//! One statement of a script: found, but not yet parsed.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::{Cursor, error_at};
use super::lexer::Lexeme;
use super::script::is_unclosed;
use super::{Command, Direction, Script, TypedName, foreign};
use crate::error::{Error, Result};
use crate::evolve::model::Name;

/// What this crate does with the views of a catalog, for errors.
pub(crate) const VIEWS: &str = "A catalog's views are listed, and named where a change may break them, but only Spark or Trino can create, replace or drop one.";

/// One SQL statement. It is parsed when it runs, since its meaning depends on the statements before it.
#[derive(Clone)]
pub struct Statement {
    pub(super) script: Arc<Script>,
    /// Its range of the script's tokens: never empty, and neither end is blank.
    pub(super) tokens: Range<usize>,
    pub(super) bytes: Range<usize>,
}

/// The session's settings that the parser needs.
#[derive(Clone, Copy)]
pub(crate) struct ParseOptions<'a> {
    /// Whether unquoted names become lower case.
    pub normalize: bool,
    /// The dialect of DataFusion's statements, and of queries inside ours.
    pub dialect: &'a dyn Dialect,
    pub recursion_limit: usize,
    /// Whether a table of this name is, or would be, an Iceberg table.
    pub is_iceberg: &'a dyn Fn(&[Name]) -> bool,
}

/// DataFusion's defaults, with every table an Iceberg table.
impl Default for ParseOptions<'_> {
    fn default() -> Self {
        Self { normalize: true, dialect: &GenericDialect, recursion_limit: 50, is_iceberg: &|_| true }
    }
}

impl Statement {
    /// The statements of a script, in order. Comments, empty statements, a byte order mark and a `#!` line are skipped.
    ///
    /// Fails if a quote or comment is never closed, or if the script is a whole migration file, whose
    /// second half would undo its first.
    pub fn split(script: &str) -> Result<Vec<Statement>> {
        let script = Script::new(script)?;
        let mut after_up = script.comments().skip_while(|comment| comment.marker() != Some(Direction::Up));
        if let Some(down) = after_up.find(|comment| comment.marker() == Some(Direction::Down))
            && !script.tokens[down.index..].iter().all(Lexeme::is_blank)
        {
            let message = "this is a migration file, and as a script its down would undo its up. \
                           Run it with MIGRATE UP FROM 'folder'.";
            return Err(error_at(script.tokens[down.index].span().start, message));
        }
        Ok(script.statements(0..script.token_count()))
    }

    /// Whether `text` ends with a `;` outside quotes and comments, so that a prompt need not wait for more.
    pub fn is_complete(text: &str) -> bool {
        match Script::tokenize(text) {
            Ok(script) => {
                script.tokens.iter().rfind(|token| !token.is_blank()).map(Lexeme::kind) == Some(&Token::SemiColon)
            }
            Err(error) => !is_unclosed(&error) && text.trim_end().ends_with(';'),
        }
    }

    /// The statement as it was typed, without its `;` and the comments around it.
    pub fn text(&self) -> &str {
        &self.script.text[self.bytes.clone()]
    }

    /// The line of the script that it starts on, counted from 1.
    pub fn line(&self) -> u64 {
        self.tokens()[0].span().start.line
    }

    pub(crate) fn parse(&self, options: &ParseOptions) -> Result<Command> {
        if let Some(reason) = self.raised()? {
            return Err(Error::Invalid(reason));
        }
        match self.cursor(options).command()? {
            Some(command) => Ok(command),
            None => Ok(Command::Other(Box::new(foreign::statement(self, options)?))),
        }
    }

    /// The table, if the statement starts as a change does. The rest is not parsed.
    pub(crate) fn changed_table(&self, options: &ParseOptions) -> Option<TypedName> {
        Some(self.cursor(options).change_head().ok()?.0)
    }

    /// The namespace, if the statement starts as `CREATE SCHEMA` does.
    pub(crate) fn created_namespace(&self, options: &ParseOptions) -> Option<TypedName> {
        let mut cursor = self.cursor(options);
        cursor.eat_any(&["CREATE SCHEMA", "CREATE NAMESPACE"])?;
        cursor.eat("IF NOT EXISTS");
        cursor.dotted("a schema's name").ok()
    }

    /// Fails for `CREATE VIEW`, which in a schema folder would seem to state a view of the catalog.
    pub(crate) fn refuse_view(&self) -> Result<()> {
        match self.cursor(&ParseOptions::default()).eat_any(&["CREATE VIEW", "CREATE OR REPLACE VIEW"]) {
            Some(_) => Err(Error::Unsupported(format!(
                "A schema folder cannot state a view. {VIEWS} For a view of the session alone, use a file after -r."
            ))),
            None => Ok(()),
        }
    }

    /// The reason, if this is `RAISE 'reason'`.
    pub(crate) fn raised(&self) -> Result<Option<String>> {
        let mut cursor = self.cursor(&ParseOptions::default());
        if !cursor.eat("RAISE") {
            return Ok(None);
        }
        let reason = cursor.string("a reason in quotes")?;
        cursor.finish(Some(reason))
    }

    pub(super) fn tokens(&self) -> &[Lexeme] {
        &self.script.tokens[self.tokens.clone()]
    }

    pub(super) fn cursor<'a>(&'a self, options: &ParseOptions<'a>) -> Cursor<'a> {
        Cursor::new(&self.script.text, self.tokens(), *options)
    }
}

/// Leaves out the text, which may hold a catalog's secrets.
impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Statement").field("line", &self.line()).finish_non_exhaustive()
    }
}
