//! `[FOR] VERSION AS OF ..` and `[FOR] TIMESTAMP AS OF ..`, in every dialect.
//!
//! DataFusion's parser knows them in few dialects, and only in part. So they are taken out of its tokens, and put
//! into the tree that it makes of the rest.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{TableFactor, TableVersion, VisitorMut};
use datafusion::sql::sqlparser::keywords::RESERVED_FOR_COLUMN_ALIAS;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Word};

use super::ParseOptions;
use super::cursor::error_at;
use crate::error::Result;

/// The clauses that have not found their table, by the end of the token before each.
#[derive(Default)]
pub(super) struct Versions(BTreeMap<Location, TableVersion>);

impl Versions {
    pub fn take_from(tokens: &mut Vec<TokenWithSpan>, options: &ParseOptions) -> Result<Self, DataFusionError> {
        let mut versions = Self::default();
        if !tokens.iter().any(|token| is_word(token, &["OF"])) {
            return Ok(versions);
        }
        let all = std::mem::take(tokens);
        let parser = Parser::new(options.dialect).with_recursion_limit(options.recursion_limit);
        let mut parser = parser.with_tokens_with_locations(all.clone());
        let mut copied = 0;
        let mut before = Location::empty();
        while *parser.peek_token_ref() != Token::EOF {
            let start = parser.index();
            match clause(&mut parser)? {
                Some(version) => {
                    tokens.extend_from_slice(&all[copied..start]);
                    copied = parser.index().min(all.len());
                    versions.0.insert(before, version);
                    before = parser.get_current_token().span.end;
                }
                None => before = parser.next_token().span.end,
            }
        }
        tokens.extend_from_slice(&all[copied..]);
        Ok(versions)
    }

    /// Fails if a clause is left.
    pub fn finish(self) -> Result<()> {
        match self.0.into_keys().next() {
            Some(at) => Err(error_at(at, "AS OF stands once after a table's name in FROM, before its alias.")),
            None => Ok(()),
        }
    }
}

impl VisitorMut for Versions {
    type Break = ();

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, version, args: None, .. } = table
            && let Some(last) = name.0.last().and_then(|part| part.as_ident())
            && let Some(clause) = self.0.remove(&last.span.end)
        {
            *version = Some(clause);
        }
        ControlFlow::Continue(())
    }
}

fn clause(parser: &mut Parser) -> Result<Option<TableVersion>, DataFusionError> {
    let first = usize::from(is_word(parser.peek_token_ref(), &["FOR"]));
    let token = |at: usize| parser.peek_nth_token_ref(first + at);
    let is_version = is_word(token(0), &["VERSION", "SYSTEM_VERSION"]);
    let is_time = is_word(token(0), &["TIMESTAMP", "SYSTEM_TIME"]);
    if !((is_version || is_time) && is_word(token(1), &["AS"]) && is_word(token(2), &["OF"])) {
        return Ok(None);
    }
    // `SELECT version AS of FROM t` only names a column.
    match &token(3).token {
        Token::Comma | Token::RParen | Token::EOF => return Ok(None),
        Token::Word(word) if RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword) => return Ok(None),
        _ => {
            for _ in 0..first + 3 {
                parser.advance_token();
            }
        }
    }
    let value = parser.parse_expr()?;
    Ok(Some(if is_version { TableVersion::VersionAsOf(value) } else { TableVersion::TimestampAsOf(value) }))
}

fn is_word(token: &TokenWithSpan, words: &[&str]) -> bool {
    matches!(&token.token, Token::Word(Word { value, quote_style: None, .. })
        if words.iter().any(|word| word.eq_ignore_ascii_case(value)))
}
