//! Hands DataFusion's statements, and the queries inside ours, to its parser.

use datafusion::error::DataFusionError;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{Expr, Query, VisitMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::cursor::{Cursor, END, error_at};
use super::depth::too_deep;
use super::lexer::{Lexeme, within};
use super::travel::Versions;
use super::{ParseOptions, Statement, visit_mut};
use crate::error::{Error, Result};

pub(super) fn statement(statement: &Statement, options: &ParseOptions) -> Result<DataFusionStatement> {
    let mut cursor = statement.cursor(options);
    cursor.check_depth()?;
    let parsed = parse(in_dialect(statement, options)?, options, |parser, versions| {
        let mut statement = parser.parse_statement()?;
        _ = visit_mut(&mut statement, versions);
        Ok(statement)
    });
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
    Cursor::new(text, tokens, *options).check_depth()?;
    parse(expand(text, tokens), options, |parser, versions| {
        let mut query = parser.parser.parse_query()?;
        _ = query.visit(versions);
        Ok(query)
    })
}

/// The expression that `tokens` begin with, and how many of them it takes.
pub(super) fn expression(tokens: Vec<TokenWithSpan>, options: &ParseOptions) -> Result<(Expr, usize)> {
    parse(tokens, options, |DFParser { parser, .. }, _| {
        let found = (parser.parse_expr()?, parser.index());
        while parser.next_token() != Token::EOF {}
        Ok(found)
    })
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
    mut tokens: Vec<TokenWithSpan>,
    options: &ParseOptions,
    rule: impl FnOnce(&mut DFParser, &mut Versions) -> Result<T, DataFusionError>,
) -> Result<T> {
    let span = Span::union_iter(tokens.first().into_iter().chain(tokens.last()).map(|token| token.span));
    quote_field_names(&mut tokens);
    let mut versions = Versions::take_from(&mut tokens, options).map_err(|error| locate(error, span, options))?;
    let builder = DFParserBuilder::new(tokens).with_dialect(options.dialect);
    let mut parser = builder.with_recursion_limit(options.recursion_limit).build()?;
    let parsed = rule(&mut parser, &mut versions).map_err(|error| locate(error, span, options))?;
    match parser.parser.peek_token() {
        rest if rest == Token::EOF => versions.finish().map(|()| parsed),
        rest => Cursor::new("", &[Lexeme::Other(Box::new(rest))], *options).expected(END),
    }
}

/// Keeps the parser from taking the struct `{d: 1}` for the start of ODBC's `{d '2024-01-31'}`.
fn quote_field_names(tokens: &mut [TokenWithSpan]) {
    let mut marks =
        tokens.iter_mut().map(|it| &mut it.token).filter(|it| !matches!(it, Token::Whitespace(_))).peekable();
    while let Some(token) = marks.next() {
        if *token == Token::LBrace
            && let Some(Token::Word(name)) = marks.next_if(|next| matches!(next, Token::Word(_)))
            && marks.peek().is_some_and(|next| **next == Token::Colon)
        {
            name.quote_style = Some('"');
        }
    }
}

/// The parser's error in our form. It has its position only as text, and none at the end of the input.
fn locate(error: DataFusionError, span: Span, options: &ParseOptions) -> Error {
    let DataFusionError::SQL(cause, _) = error.find_root() else { return error.into() };
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = cause.as_ref() else {
        return error_at(span.start, too_deep(options.recursion_limit));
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

#[test]
fn datafusion_still_takes_a_struct_for_an_odbc_date() {
    let parser = datafusion::sql::sqlparser::parser::Parser::new(&GenericDialect).try_with_sql("{d:x}");
    assert!(!matches!(parser.unwrap().parse_expr(), Ok(Expr::Dictionary(_))));
}
