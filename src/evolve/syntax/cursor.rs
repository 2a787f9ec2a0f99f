//! A place in a statement's tokens, and the words, names, strings and lists that every rule is made of.
//!
//! It borrows the tokens, where sqlparser's parser clones each one that it reads.

use std::mem::discriminant;
use std::str::FromStr;

use datafusion::sql::sqlparser::tokenizer::{Location, Token, Word};

use super::ParseOptions;
use super::lexer::Lexeme;
use crate::error::{Error, Result};
use crate::evolve::model::{LONGEST_TEXT, MAX_DEPTH, Name, Path, is_too_long};

pub(super) const END: &str = "the end of the statement";

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    /// The tokens not yet read. The first is never blank.
    pub rest: &'a [Lexeme],
    /// The text that the tokens are of.
    pub text: &'a str,
    end: Location,
    /// Whether the next token is `>>`, and its first half has been read.
    half_read: bool,
    pub options: ParseOptions<'a>,
    /// Whether the statement says `USING iceberg`, so that types mean what they do in Spark.
    pub spark: bool,
    /// Whether errors must hide the token that they found.
    pub secret: bool,
    /// The number of fields that the statement has declared.
    pub fields: usize,
}

pub(super) fn error_at(location: Location, message: impl Into<String>) -> Error {
    Error::Syntax { line: location.line, column: location.column, message: message.into() }
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, tokens: &'a [Lexeme], options: ParseOptions<'a>) -> Self {
        let end = tokens.last().map_or(Location::new(1, 1), |token| token.span().end);
        let mut cursor =
            Self { rest: tokens, text, end, half_read: false, options, spark: false, secret: false, fields: 0 };
        cursor.skip(0);
        cursor
    }

    fn skip(&mut self, count: usize) {
        let rest = self.rest.get(count..).unwrap_or_default();
        self.rest = &rest[rest.iter().take_while(|token| token.is_blank()).count()..];
    }

    pub fn advance(&mut self) {
        self.half_read = false;
        self.skip(1);
    }

    /// The cursor one token further.
    pub fn ahead(mut self) -> Self {
        self.advance();
        self
    }

    /// The next token. For the text of a word without quotes, see [`Cursor::word`].
    pub fn peek(&self) -> &'a Token {
        match self.rest.first() {
            Some(_) if self.half_read => &Token::Gt,
            Some(token) => token.kind(),
            None => &Token::EOF,
        }
    }

    pub fn at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn location(&self) -> Location {
        self.rest.first().map_or(self.end, |token| token.span().start)
    }

    /// The next token, if it is a word without quotes.
    pub fn word(&self) -> Option<&'a str> {
        self.rest.first()?.word(self.text)
    }

    /// Reads all the words of `phrase`, in any letter case, or none.
    pub fn eat(&mut self, phrase: &str) -> bool {
        // Most tries fail at the first letter.
        let initial = |text: &str| text.bytes().next().map(|byte| byte.to_ascii_uppercase());
        if self.word().is_none_or(|word| initial(word) != initial(phrase)) {
            return false;
        }
        let start = self.rest;
        for keyword in phrase.split(' ') {
            if !self.word().is_some_and(|word| word.eq_ignore_ascii_case(keyword)) {
                self.rest = start;
                return false;
            }
            self.advance();
        }
        true
    }

    /// Reads the first of `phrases` that comes next.
    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn at(mut self, phrase: &str) -> bool {
        self.eat(phrase)
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        phrase.split(' ').try_for_each(|keyword| if self.eat(keyword) { Ok(()) } else { self.expected(keyword) })
    }

    /// Reads a sign.
    pub fn eat_token(&mut self, token: &Token) -> bool {
        match self.peek() {
            next if discriminant(next) == discriminant(token) => self.advance(),
            Token::ShiftRight if *token == Token::Gt => self.half_read = true,
            _ => return false,
        }
        true
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { self.expected(&format!("'{token}'")) }
    }

    /// Gives `value` if no token is left.
    pub fn finish<T>(&self, value: T) -> Result<T> {
        if self.at_end() { Ok(value) } else { self.expected(END) }
    }

    pub fn fail<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(error_at(self.location(), message))
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        self.expected_with(what, "")
    }

    /// Fails with "expected .., found ..". `hint` is empty, or a space and a sentence.
    pub fn expected_with<T>(&self, what: &str, hint: &str) -> Result<T> {
        let found = match self.peek() {
            Token::EOF => END.into(),
            token @ (Token::Comma | Token::LParen | Token::RParen | Token::Eq | Token::Gt) => format!("'{token}'"),
            _ if self.secret => "something else (not shown, as it may be a secret)".into(),
            Token::Char(other) => format!("the character {other:?} (U+{:04X})", u32::from(*other)),
            token => abridge(self.word().unwrap_or(&token.to_string())),
        };
        self.fail(format!("expected {what}, found {found}.{hint}"))
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        let Token::Word(quoted) = self.peek() else { return self.expected(what) };
        let start = *self;
        self.advance();
        let Some(word) = start.word() else { return Ok(Name::exact(quoted.value.replace("\r\n", "\n"))) };
        // The tokenizer knows `U&'..'`, but takes `U&".."` for three tokens.
        if word.eq_ignore_ascii_case("U")
            && *self.peek() == Token::Ampersand
            && let Token::Word(Word { value, quote_style: Some('"'), .. }) = self.ahead().peek()
        {
            *self = self.ahead().ahead();
            let malformed =
                || start.fail("a backslash in U&\"..\" takes four hexadecimal digits, or another backslash.");
            return unescape(value).map_or_else(malformed, |text| Ok(Name::exact(text)));
        }
        Ok(self.unquoted(word))
    }

    pub fn unquoted(&self, text: &str) -> Name {
        Name::any_case(if self.options.normalize { text.to_lowercase() } else { text.to_owned() })
    }

    /// Names with dots between them.
    pub fn dotted(&mut self, what: &str) -> Result<Vec<Name>> {
        let mut names = vec![self.name(what)?];
        while self.eat_token(&Token::Period) {
            if names.len() > MAX_DEPTH {
                return self.too_deep();
            }
            names.push(self.name("a name after the dot")?);
        }
        Ok(names)
    }

    pub fn path(&mut self) -> Result<Path> {
        self.dotted("a column").map(Path)
    }

    pub fn too_deep<T>(&self) -> Result<T> {
        self.fail(format!("this is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten the column."))
    }

    /// The text of the next token, if it is a string. It is the same whichever line ends the script was saved with.
    pub fn peek_string(&self) -> Option<String> {
        match self.peek() {
            Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => Some(text.replace("\r\n", "\n")),
            Token::DollarQuotedString(text) => Some(text.value.replace("\r\n", "\n")),
            Token::UnicodeStringLiteral(text) | Token::EscapedStringLiteral(text) => Some(text.clone()),
            _ => None,
        }
    }

    /// A string, in a place where no name can stand, so that Spark's double quotes are safe to take too.
    pub fn string(&mut self, what: &str) -> Result<String> {
        let text = match self.peek() {
            // The plan would block it too, after copying it many times.
            Token::SingleQuotedString(text) if is_too_long(text) => {
                return self
                    .fail(format!("this text has over {LONGEST_TEXT} characters, which is the limit. Shorten it."));
            }
            Token::Word(Word { value, quote_style: Some('"'), .. }) => Some(value.replace("\r\n", "\n")),
            _ => self.peek_string(),
        };
        self.take(text, what)
    }

    pub fn number<T: FromStr>(&mut self, what: &str, fits: impl Fn(&T) -> bool) -> Result<T> {
        let number = match self.peek() {
            Token::Number(digits, _) => digits.parse().ok().filter(fits),
            _ => None,
        };
        self.take(number, what)
    }

    /// Reads the next token if it has a `value`.
    pub fn take<T>(&mut self, value: Option<T>, what: &str) -> Result<T> {
        let Some(value) = value else { return self.expected(what) };
        self.advance();
        Ok(value)
    }

    /// `( item, .. )`.
    pub fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        self.list_until(&Token::RParen, item)
    }

    /// Any number of items and then `close`. A comma may follow the last.
    pub fn list_until<T>(&mut self, close: &Token, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat_token(close) {
            items.push(item(self)?);
            if self.eat_token(&Token::Comma) {
                continue;
            }
            if self.eat_token(close) {
                break;
            }
            return self.expected(&if *close == Token::EOF {
                format!("',' or {END}")
            } else {
                format!("',' or '{close}'")
            });
        }
        Ok(items)
    }

    /// Reads up to the first token outside parentheses that `stop` accepts, or that closes one opened earlier.
    pub fn take_until(&mut self, stop: impl Fn(Self) -> bool) -> &'a [Lexeme] {
        let start = self.rest;
        let mut depth = 0usize;
        while !self.at_end() {
            match self.peek() {
                next if depth == 0 && (*next == Token::RParen || stop(*self)) => break,
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
            self.advance();
        }
        &start[..start.len() - self.rest.len()]
    }
}

fn abridge(text: &str) -> String {
    let shown: String = text.chars().take_while(|c| !c.is_control()).take(40).collect();
    if shown.len() < text.len() { shown + ".." } else { shown }
}

/// Reads the standard's escapes: `\XXXX`, `\+XXXXXX` and `\\`.
fn unescape(mut escaped: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((plain, rest)) = escaped.split_once('\\') {
        text += plain;
        let (escape, rest) = rest.split_at_checked(match rest.chars().next()? {
            '\\' => 1,
            '+' => 7,
            _ => 4,
        })?;
        text.push(if escape == "\\" { '\\' } else { char::from_u32(u32::from_str_radix(escape, 16).ok()?)? });
        escaped = rest;
    }
    Some(text + escaped)
}
