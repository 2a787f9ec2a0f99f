//! Hands DataFusion's statements, and the queries inside ours, to its parser.

use datafusion::error::DataFusionError;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Word};

use super::cursor::{Cursor, END, error_at};
use super::lexer::{Lexeme, within};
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

pub(super) fn query(text: &str, tokens: &[Lexeme], options: &ParseOptions) -> Result<Box<Query>> {
    parse(expand(text, tokens), options, |parser| Ok(parser.parser.parse_query()?))
}

fn expand(text: &str, tokens: &[Lexeme]) -> Vec<TokenWithSpan> {
    tokens.iter().map(|token| token.expand(text)).collect()
}

/// The statement's tokens as the session's dialect reads them. Scripts are split in the default one.
fn in_dialect(statement: &Statement, options: &ParseOptions) -> Result<Vec<TokenWithSpan>> {
    if options.dialect.is::<GenericDialect>() {
        return Ok(expand(&statement.script.text, statement.tokens()));
    }
    let origin = statement.cursor(options).location();
    let shift = |location| within(origin, location);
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
    check_depth(&tokens, options)?;
    let builder = DFParserBuilder::new(tokens).with_dialect(options.dialect);
    let mut parser = builder.with_recursion_limit(options.recursion_limit).build()?;
    let parsed = rule(&mut parser).map_err(|error| locate(error, span, options))?;
    match parser.parser.peek_token() {
        rest if rest == Token::EOF => Ok(parsed),
        rest => Cursor::new("", &[Lexeme::Other(Box::new(rest))], *options).expected(END),
    }
}

/// Refuses nesting that the parser's own limit does not count, and that would overflow the stack.
fn check_depth(tokens: &[TokenWithSpan], options: &ParseOptions) -> Result<()> {
    let is_explain =
        |token: &&TokenWithSpan| matches!(token.token, Token::Word(Word { keyword: Keyword::EXPLAIN, .. }));
    let too_many = tokens.iter().filter(is_explain).nth(options.recursion_limit);
    too_many.map_or(Ok(()), |token| Err(error_at(token.span.start, too_deep(options))))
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
