//! sqlparser's parser, with our errors.

use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::{Dialect, Tokens};
use crate::error::{Error, Result};

pub(super) struct Reader<'a> {
    pub parser: Parser<'static>,
    pub dialect: Dialect,
    tokens: Tokens<'a>,
    /// The number of types that enclose the current one.
    pub depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(tokens: Tokens<'a>, dialect: Dialect) -> Self {
        Self {
            parser: Parser::new(dialect.parser()).with_tokens_with_locations(tokens.to_vec()),
            dialect,
            tokens,
            depth: 0,
        }
    }

    pub fn rest(&self) -> Tokens<'a> {
        self.tokens.get(self.parser.index()..).unwrap_or_default()
    }

    pub fn peek(&self, ahead: usize) -> &'a Token {
        self.rest().get(ahead).map_or(&Token::EOF, |token| &token.token)
    }

    pub fn at_end(&self) -> bool {
        self.rest().is_empty()
    }

    /// Whether these words come next, without quotes. Not all of them are sqlparser's keywords.
    pub fn at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, word)| {
            matches!(self.peek(ahead), Token::Word(Word { value, quote_style: None, .. }) if value.eq_ignore_ascii_case(word))
        })
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        if !self.at(phrase) {
            return false;
        }
        for _ in phrase.split(' ') {
            self.parser.advance_token();
        }
        true
    }

    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    /// Reads by one of sqlparser's rules.
    pub fn read<T>(&mut self, rule: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<T> {
        rule(&mut self.parser).map_err(|error| match error {
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                let text = text.split(" at Line: ").next().unwrap_or_default();
                self.error(text.replacen("Expected: ", "expected ", 1).replacen("found: ", "found ", 1) + ".")
            }
            ParserError::RecursionLimitExceeded => self.error("this is nested too deep.".into()),
        })
    }

    pub fn expect(&mut self, token: &Token) -> Result<()> {
        self.read(|parser| parser.expect_token(token)).map(drop)
    }

    pub fn error(&self, message: String) -> Error {
        let at = self.rest().first().or(self.tokens.last()).map(|token| token.span.start);
        Error::Syntax { line: at.map_or(1, |at| at.line), column: at.map_or(1, |at| at.column), message }
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        Err(self.error(format!("expected {what}, found {}.", self.peek(0))))
    }

    /// Reads a name, in the letter case in which its database stores it.
    pub fn name(&mut self) -> Result<String> {
        let name = self.read(Parser::parse_identifier)?;
        let keeps_case = name.quote_style.is_some() || matches!(self.dialect, Dialect::MySql | Dialect::Flink);
        Ok(if keeps_case { name.value } else { name.value.to_lowercase() })
    }

    pub fn dotted(&mut self) -> Result<Vec<String>> {
        let mut names = vec![self.name()?];
        while self.eat_token(&Token::Period) {
            names.push(self.name()?);
        }
        Ok(names)
    }

    pub fn string(&mut self) -> Result<String> {
        self.read(Parser::parse_literal_string)
    }

    /// Reads up to a comma or a `)` that is not within brackets of its own.
    pub fn item(&mut self) -> Tokens<'a> {
        let start = self.rest();
        let mut depth = 0usize;
        let ends = |token: &TokenWithSpan| match token.token {
            Token::Comma | Token::RParen if depth == 0 => true,
            Token::LParen | Token::LBracket => {
                depth += 1;
                false
            }
            Token::RParen | Token::RBracket => {
                depth = depth.saturating_sub(1);
                false
            }
            _ => false,
        };
        let length = start.iter().position(ends).unwrap_or(start.len());
        for _ in 0..length {
            self.parser.advance_token();
        }
        &start[..length]
    }

    /// The items of `( item, .. )`.
    pub fn items(&mut self) -> Result<Vec<Tokens<'a>>> {
        let mut items = vec![];
        self.expect(&Token::LParen)?;
        self.until(&Token::RParen, |reader| {
            items.push(reader.item());
            Ok(())
        })?;
        Ok(items)
    }

    /// Items and then `close`. A comma may follow the last.
    pub fn until(&mut self, close: &Token, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while !self.eat_token(close) {
            item(self)?;
            if !self.eat_token(&Token::Comma) && self.peek(0) != close {
                return self.expected(&format!("',' or '{close}'"));
            }
        }
        Ok(())
    }
}
