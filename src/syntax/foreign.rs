//! Hands DataFusion's statements, and the queries inside ours, to its parser.

use datafusion::error::DataFusionError;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::cursor::{Cursor, END, error_at};
use super::{ParseOptions, Statement};
use crate::error::{Error, Result};

pub(super) fn statement(statement: &Statement, options: &ParseOptions) -> Result<DataFusionStatement> {
    let parsed = parse(in_dialect(statement, options)?, options, |parser| parser.parse_statement());
    let mut cursor = statement.cursor(options);
    if cursor.eat("EXPLAIN") {
        cursor.eat("VERBOSE");
        // DataFusion parses some ALTER TABLE statements, but plans none.
        if cursor.is_explainable() && (parsed.is_err() || cursor.at("ALTER")) {
            return cursor.expected_with("MIGRATION", " EXPLAIN MIGRATION shows the steps of a change.");
        }
    }
    parsed
}

pub(super) fn query(tokens: &[TokenWithSpan], options: &ParseOptions) -> Result<Box<Query>> {
    parse(tokens.to_vec(), options, |parser| Ok(parser.parser.parse_query()?))
}

/// The statement's tokens as the session's dialect reads them. Scripts are split in the default one.
fn in_dialect(statement: &Statement, options: &ParseOptions) -> Result<Vec<TokenWithSpan>> {
    if options.dialect.is::<GenericDialect>() {
        return Ok(statement.tokens().to_vec());
    }
    let origin = statement.cursor(options).location();
    let shift = |at: Location| match at.line {
        0 | 1 => Location::new(origin.line, origin.column + at.column - 1),
        line => Location::new(origin.line + line - 1, at.column),
    };
    let tokens = Tokenizer::new(options.dialect, statement.text()).tokenize_with_location();
    let tokens = tokens.map_err(|error| error_at(shift(error.location), error.message))?;
    Ok(tokens
        .into_iter()
        .map(|t| TokenWithSpan::new(t.token, Span::new(shift(t.span.start), shift(t.span.end))))
        .collect())
}

fn parse<T>(
    tokens: Vec<TokenWithSpan>,
    options: &ParseOptions,
    rule: impl FnOnce(&mut DFParser) -> Result<T, DataFusionError>,
) -> Result<T> {
    let span = Span::union_iter(tokens.first().into_iter().chain(tokens.last()).map(|token| token.span));
    check_depth(Cursor::new(&tokens, *options))?;
    let builder = DFParserBuilder::new(tokens).with_dialect(options.dialect);
    let mut parser = builder.with_recursion_limit(options.recursion_limit).build()?;
    let parsed = rule(&mut parser).map_err(|error| locate(error, span, options))?;
    let rest = [parser.parser.peek_token()];
    if rest[0] == Token::EOF { Ok(parsed) } else { Cursor::new(&rest, *options).expected(END) }
}

/// Refuses nesting that the parser's own limit does not count, and that would overflow the stack.
fn check_depth(mut cursor: Cursor) -> Result<()> {
    let mut explains = 0;
    while !cursor.at_end() {
        explains += usize::from(cursor.at("EXPLAIN"));
        if explains > cursor.options.recursion_limit {
            return cursor.fail(too_deep(&cursor.options));
        }
        cursor.advance();
    }
    Ok(())
}

fn too_deep(options: &ParseOptions) -> String {
    format!(
        "the statement is nested more than {} levels deep. Simplify it, or raise datafusion.sql_parser.recursion_limit.",
        options.recursion_limit
    )
}

/// The parser's error in our form. It has its position only as text, and none at the end of the input.
fn locate(error: DataFusionError, span: Span, options: &ParseOptions) -> Error {
    let DataFusionError::SQL(cause, _) = error.find_root() else { return error.into() };
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = cause.as_ref() else {
        return error_at(span.start, too_deep(options));
    };
    let located = text.rsplit_once(" at Line: ").and_then(|(message, position)| {
        let (line, column) = position.split_once(", Column: ")?;
        Some((message.to_owned(), Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, location) = located.unwrap_or_else(|| match text.strip_suffix("EOF") {
        Some(message) => (format!("{message}{END}"), span.end),
        None => (text.clone(), span.start),
    });
    let message = message.replacen("Expected: ", "expected ", 1).replacen("found: ", "found ", 1);
    error_at(location, format!("{}.", message.strip_suffix('.').unwrap_or(&message)))
}
