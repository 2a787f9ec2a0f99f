//! The `CREATE TABLE` of other databases.
//!
//! A dump holds much that no parser knows, and sqlparser has no dialect for Trino, Athena or Flink. So it is asked only
//! for the tokens, and for the parts of the statements that concern the chosen table.

mod dialect;
mod layout;
mod reader;
mod table;
mod types;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

pub(super) use self::dialect::Dialect;
use self::reader::Reader;
use super::Choice;
use super::walk::{Walk, typed};
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Target, Type};

type Tokens<'a> = &'a [TokenWithSpan];

/// A statement that names a table or a type, from after that name.
struct Named<'a> {
    name: Vec<String>,
    rest: Tokens<'a>,
}

/// The statements of a script that shape its tables.
#[derive(Default)]
struct Script<'a> {
    tables: Vec<Named<'a>>,
    types: Vec<Named<'a>>,
    alterations: Vec<Named<'a>>,
    table_comments: Vec<Named<'a>>,
    column_comments: Vec<Named<'a>>,
}

pub(super) fn parse(text: &str, dialect: Dialect, choice: &Choice) -> Result<Target> {
    let tokens = dialect.tokenize(text)?;
    let mut script = Script::default();
    for statement in tokens.split(|token| token.token == Token::SemiColon) {
        script.add(statement, dialect);
    }
    let names = |table: &&Named| table.name.last().cloned().into_iter().chain([table.name.join(".")]).collect();
    let table = choice.pick(script.tables.iter().collect(), "CREATE TABLE with a column list", names)?;
    table::read(&script, table, dialect)
}

impl<'a> Script<'a> {
    fn add(&mut self, statement: Tokens<'a>, dialect: Dialect) -> Option<()> {
        use Keyword::*;
        let mut head = Reader::new(&statement[..statement.len().min(32)], dialect);
        let list = match head.parser.parse_one_of_keywords(&[CREATE, ALTER, COMMENT])? {
            CREATE => {
                let modifiers = [OR, REPLACE, EXTERNAL, GLOBAL, TEMPORARY, TEMP, UNLOGGED, FOREIGN, TRANSIENT, ICEBERG];
                while head.parser.parse_one_of_keywords(&modifiers).is_some() {}
                match head.parser.parse_one_of_keywords(&[TABLE, TYPE, DOMAIN])? {
                    TABLE => &mut self.tables,
                    _ => &mut self.types,
                }
            }
            ALTER if head.eat("TABLE") => &mut self.alterations,
            COMMENT if head.eat("ON TABLE") => &mut self.table_comments,
            COMMENT if head.eat("ON COLUMN") => &mut self.column_comments,
            _ => return None,
        };
        head.eat_any(&["IF NOT EXISTS", "IF EXISTS"]);
        head.eat("ONLY");
        list.push(Named { name: head.dotted().ok()?, rest: statement.get(head.parser.index()..)? });
        self.tables.pop_if(|table| table.rest.first().is_none_or(|next| next.token != Token::LParen));
        Some(())
    }
}

/// Whether two names are one, where either may lack its schema.
fn is_same(one: &[String], other: &[String]) -> bool {
    !one.is_empty() && !other.is_empty() && one.iter().rev().zip(other.iter().rev()).all(|(one, other)| one == other)
}

/// The column for a type of any warehouse, if `text` is one. Where warehouses disagree on a name, it stands for each.
pub(super) fn warehouse_type(walk: &mut Walk, text: &str) -> Result<Option<Column>> {
    if let Some(ty) = super::sql::data_type(text) {
        return Ok(Some(match (text.trim().to_lowercase().as_str(), &ty) {
            (name, Type::Timestamp) if !name.contains("ntz") && !name.contains("zone") => {
                typed(ty).or_types([Type::Timestamptz])
            }
            ("float", _) => typed(ty).or_types([Type::Double]),
            ("decimal" | "numeric", _) => typed(ty).or_decimal(0, 0),
            _ => typed(ty),
        }));
    }
    let Ok(tokens) = Dialect::Other.tokenize(text) else { return Ok(None) };
    let mut reader = Reader::new(&tokens, Dialect::Other);
    match reader.data_type(walk, &Script::default()) {
        Err(Error::Syntax { .. }) => Ok(None),
        Err(error) => Err(error),
        Ok(column) => Ok(reader.at_end().then_some(column)),
    }
}

pub(super) fn is_type(text: &str) -> bool {
    matches!(warehouse_type(&mut Walk::default(), text), Ok(Some(_)))
}
