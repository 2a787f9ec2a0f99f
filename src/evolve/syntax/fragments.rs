//! Targets and steps from and to SQL text, without a session.

use std::fmt;

use datafusion::sql::sqlparser::tokenizer::Token;

use super::clauses::Guards;
use super::cursor::Cursor;
use super::{Change, ColumnSource, IfAbsent, ParseOptions, Request, Script, Statement, TypedName, render};
use crate::error::{Result, invalid};
use crate::evolve::model::{Path, SortTerm, Step, Target};

impl Target {
    /// The target that `sql` states: a `CREATE TABLE`, `CREATE OR EVOLVE TABLE` or `EVOLVE TO` statement with a
    /// column list, such a list and its clauses, or just columns. It keeps `ALLOW` and `EXPECT VERSION`.
    /// Unquoted names become lower case.
    ///
    /// ```
    /// let target = datafusion_evolve::Target::parse("id BIGINT NOT NULL, tags ARRAY<STRING>")?;
    /// assert_eq!(target.columns()[1].name, "tags");
    /// # Ok::<(), datafusion_evolve::Error>(())
    /// ```
    pub fn parse(sql: &str) -> Result<Self> {
        let statement = only_statement(sql)?;
        let mut cursor = statement.cursor(&ParseOptions::default());
        let (request, Guards { allow, expect_version, .. }) = if cursor.at_change() {
            let Change { request, allow, expect_version, .. } = cursor.change()?;
            (request, Guards { allow, expect_version, renamed_from: None })
        } else if *cursor.peek() == Token::LParen {
            cursor.target(false)?
        } else {
            let mut target = Self::default();
            return cursor.column_list(&Token::EOF, &mut target).map(|()| target);
        };
        match request {
            Request::Target { source: ColumnSource::ColumnList, target } => {
                cursor.finish(Self { allow, expect_version, ..*target })
            }
            _ => invalid!("The statement has no column list, so it states no table by itself."),
        }
    }

    /// The `CREATE OR EVOLVE TABLE` statement for this target. `table` is SQL: quote it if it needs quotes.
    pub fn to_sql(&self, table: &str) -> String {
        render::create_or_evolve(table, self)
    }
}

impl Step {
    /// The steps that `sql` spells: an `ALTER TABLE`, `CREATE TABLE` or `DROP TABLE` statement, or just the steps
    /// of an `ALTER TABLE`. The table's name and `ALLOW` are not part of them.
    ///
    /// ```
    /// use datafusion_evolve::Step;
    ///
    /// let steps = Step::parse("DROP COLUMN note, RENAME COLUMN price TO unit_price")?;
    /// assert_eq!(steps[0], Step::DeleteColumn("note".into()));
    /// assert_eq!(Step::parse(&Step::to_sql("orders", &steps))?, steps);
    /// # Ok::<(), datafusion_evolve::Error>(())
    /// ```
    pub fn parse(sql: &str) -> Result<Vec<Self>> {
        let statement = only_statement(sql)?;
        let mut cursor = statement.cursor(&ParseOptions::default());
        if cursor.eat("DROP TABLE") {
            cursor.dotted("a table's name")?;
            return cursor.finish(vec![Self::DropTable]);
        }
        let (request, creates) = if cursor.at_change() {
            cursor.change().map(|change| (change.request, change.if_absent == IfAbsent::Create))?
        } else {
            (cursor.steps()?.0, false)
        };
        match request {
            Request::Steps(steps) => cursor.finish(steps),
            Request::Target { source: ColumnSource::ColumnList, target } if creates => {
                cursor.finish(vec![Self::CreateTable(target)])
            }
            Request::Target { .. } => invalid!("The statement's steps depend on a table. Plan it in a session."),
        }
    }

    /// The one statement that runs `steps`, without a `;`. `table` is SQL: quote it if it needs quotes.
    pub fn to_sql(table: &str, steps: &[Self]) -> String {
        render::statement(table, steps)
    }
}

/// The step as a clause of `ALTER TABLE`.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&render::step(self))
    }
}

impl Statement {
    /// The table's name, if this creates one from a column list. The rest is not parsed.
    pub(crate) fn created_table(&self, options: &ParseOptions) -> Option<TypedName> {
        self.cursor(options).creation_head().map(|(name, _)| name)
    }

    /// The target of the table that [`Self::created_table`] names.
    pub(crate) fn created_target(&self, options: &ParseOptions) -> Result<Target> {
        let mut cursor = self.cursor(options);
        if cursor.creation_head().is_none_or(|(_, is_external)| is_external) {
            return self.cursor(options).ahead().expected("TABLE");
        }
        match cursor.target(false)? {
            (Request::Target { target, .. }, _) => cursor.finish(*target),
            (Request::Steps(_), _) => cursor.expected("a column list"),
        }
    }
}

impl Cursor<'_> {
    /// Reads up to a column list, and gives the table's name and whether it is `EXTERNAL`.
    fn creation_head(&mut self) -> Option<(TypedName, bool)> {
        let heads = ["CREATE TABLE", "CREATE OR EVOLVE TABLE", "CREATE OR REPLACE TABLE", "CREATE EXTERNAL TABLE"];
        let is_external = self.eat_any(&heads)?.contains("EXTERNAL");
        self.eat("IF NOT EXISTS");
        let name = self.dotted("a table's name").ok()?;
        (*self.peek() == Token::LParen).then_some((name, is_external))
    }

    fn at_change(mut self) -> bool {
        self.eat_any(&["ALTER TABLE", "CREATE TABLE", "CREATE OR"]).is_some()
    }
}

fn only_statement(sql: &str) -> Result<Statement> {
    match <[Statement; 1]>::try_from(Statement::split(sql)?) {
        Ok([statement]) => Ok(statement),
        Err(statements) => invalid!("Expected one statement, found {}.", statements.len()),
    }
}

/// The table's name that is all of `sql`.
pub(crate) fn table_name(sql: &str) -> Result<TypedName> {
    let script = Script::new(sql)?;
    let mut cursor = script.cursor(ParseOptions::default());
    let name = cursor.dotted("a table's name")?;
    cursor.finish(name)
}

/// The column's path that is all of `sql`.
pub(crate) fn column_path(sql: &str) -> Result<Path> {
    let script = Script::new(sql)?;
    let mut cursor = script.cursor(ParseOptions::default());
    let path = cursor.path()?;
    cursor.finish(path)
}

/// The column or transform that is all of `sql`, with its direction if it has one.
pub(crate) fn sort_term(sql: &str) -> Result<SortTerm> {
    let script = Script::new(sql)?;
    let mut cursor = script.cursor(ParseOptions::default());
    let term = cursor.sort_term()?;
    cursor.finish(term)
}

/// The table that `sql` changes, if it is the start of a change.
pub(crate) fn changed_table(sql: &str, options: &ParseOptions) -> Option<TypedName> {
    let script = Script::new(sql).ok()?;
    Some(script.cursor(*options).change_head().ok()?.0)
}

/// The text of the string literal that is all of `sql`.
pub(crate) fn unquote(sql: &str) -> Option<String> {
    let script = Script::new(sql).ok().filter(|script| script.token_count() == 1)?;
    script.cursor(ParseOptions::default()).peek_string()
}
