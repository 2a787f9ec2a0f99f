//! The comment by which a saved plan knows that one of its statements has run.

use datafusion::sql::sqlparser::tokenizer::{Token, Whitespace};
use itertools::Itertools;

use super::{ParseOptions, Script, Statement, TypedName};
use crate::error::Result;
use crate::evolve::model::quote;

/// `-- Done once a or b has version 'x' or 'y'.`
pub(crate) struct Done {
    pub tables: Vec<TypedName>,
    pub versions: Vec<String>,
}

impl Done {
    /// The comment, with its line end. `tables` are SQL text.
    pub fn comment(tables: &[String], versions: &[String]) -> String {
        let versions = versions.iter().map(|version| quote(version)).join(" or ");
        format!("-- Done once {} has version {versions}.\n", tables.join(" or "))
    }

    fn parse(comment: &str) -> Result<Self> {
        let script = Script::new(comment.trim().trim_end_matches('.'))?;
        let mut cursor = script.cursor(ParseOptions::default());
        cursor.expect("Done once")?;
        let mut tables = vec![cursor.dotted("a table")?];
        while cursor.eat("or") {
            tables.push(cursor.dotted("a table")?);
        }
        cursor.expect("has version")?;
        let mut versions = vec![cursor.string("a version")?];
        while cursor.eat("or") {
            versions.push(cursor.string("a version")?);
        }
        cursor.finish(Self { tables, versions })
    }
}

impl Statement {
    /// The `-- Done once ..` comment before the statement, if it has one. Any other comment is just a comment.
    pub(crate) fn done(&self) -> Option<Done> {
        let mut before = self.script.tokens[..self.tokens.start].iter().rev().take_while(|token| token.is_blank());
        before.find_map(|token| match token.kind() {
            Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => Done::parse(comment).ok(),
            _ => None,
        })
    }
}
