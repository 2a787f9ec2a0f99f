//! DataFusion's tokens, in a form that a list of 100,000 columns can afford.
//!
//! Its tokenizer takes 88 bytes for each blank, and a string and a keyword search for each word. So the bare words,
//! blanks and commas that such a list is made of are found here, and only what lies between them is left to it.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Span, Token, TokenWithSpan, Tokenizer, TokenizerError, Whitespace, Word,
};

/// One token of a text.
pub(super) enum Lexeme {
    /// A bare word, a blank, a comma or a parenthesis, by its first byte and its place in the text.
    Plain {
        first: u8,
        length: u16,
        offset: u32,
        line: u32,
        column: u32,
    },
    Other(Box<TokenWithSpan>),
}

impl Lexeme {
    /// The token, but a bare word may lack its text: see [`Lexeme::word`].
    #[inline]
    pub fn kind(&self) -> &Token {
        static WORD: Token = Token::Word(Word { value: String::new(), quote_style: None, keyword: Keyword::NoKeyword });
        match self {
            Self::Plain { first, .. } => sign(*first).unwrap_or(&WORD),
            Self::Other(token) => &token.token,
        }
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        match self {
            Self::Plain { first, .. } => first.is_ascii_whitespace(),
            Self::Other(token) => matches!(token.token, Token::Whitespace(_)),
        }
    }

    /// The word, if this is one without quotes. `text` is the one that was tokenized, here and below.
    #[inline]
    pub fn word<'a>(&'a self, text: &'a str) -> Option<&'a str> {
        match (self, self.kind()) {
            (&Self::Plain { offset, length, .. }, Token::Word(_)) => Some(&text[offset as usize..][..length.into()]),
            (_, Token::Word(Word { value, quote_style: None, .. })) => Some(value),
            _ => None,
        }
    }

    pub fn span(&self) -> Span {
        match *self {
            Self::Plain { first, length, line, column, .. } => {
                let start = Location::new(line.into(), column.into());
                let next_line = Location::new(start.line + 1, 1);
                start.span_to(if first == b'\n' {
                    next_line
                } else {
                    Location::new(start.line, start.column + u64::from(length))
                })
            }
            Self::Other(ref token) => token.span,
        }
    }

    /// The token as DataFusion's tokenizer would have given it.
    pub fn expand(&self, text: &str) -> TokenWithSpan {
        let token = self.word(text).map_or_else(|| self.kind().clone(), |word| Token::make_word(word, None));
        TokenWithSpan::new(token, self.span())
    }
}

/// The tokens of `text`, blanks included.
pub(super) fn tokenize(text: &str) -> Result<Vec<Lexeme>, TokenizerError> {
    let mut lexemes = Vec::with_capacity((text.len() / 2).min(1 << 20));
    let mut offset = 0;
    let mut at = Location::new(1, 1);
    while offset < text.len() {
        if let Some(lexeme @ Lexeme::Plain { length, .. }) = plain(text, offset, at) {
            offset += usize::from(length);
            at = lexeme.span().end;
            lexemes.push(lexeme);
        } else {
            let (length, tokens) = stretch(&text[offset..], at)?;
            offset += length;
            at = tokens.last().map_or(at, |last| last.span.end);
            lexemes.extend(tokens.into_iter().map(|token| Lexeme::Other(Box::new(token))));
        }
    }
    Ok(lexemes)
}

#[inline]
fn sign(byte: u8) -> Option<&'static Token> {
    Some(match byte {
        b' ' => &Token::Whitespace(Whitespace::Space),
        b'\t' => &Token::Whitespace(Whitespace::Tab),
        b'\n' => &Token::Whitespace(Whitespace::Newline),
        b',' => &Token::Comma,
        b'(' => &Token::LParen,
        b')' => &Token::RParen,
        _ => return None,
    })
}

fn plain(text: &str, offset: usize, at: Location) -> Option<Lexeme> {
    let rest = &text.as_bytes()[offset..];
    let length = match rest[0] {
        b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
            let length = rest.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
            // What else follows may be part of the word, or make it the prefix of a string.
            sign(rest[length]).map(|_| length)?
        }
        other => sign(other).map(|_| 1)?,
    };
    Some(Lexeme::Plain {
        first: rest[0],
        length: length.try_into().ok()?,
        offset: offset.try_into().ok()?,
        line: at.line.try_into().ok()?,
        column: at.column.try_into().ok()?,
    })
}

/// The tokens at the start of `text`, up to a comma or blank outside quotes and comments, and their length.
fn stretch(text: &str, at: Location) -> Result<(usize, Vec<TokenWithSpan>), TokenizerError> {
    let shift = |location| within(at, location);
    let mut length = 0;
    loop {
        // A first try that fails is mostly in a string, where blanks are common.
        let cuts: &[u8] = if length == 0 { b", \n" } else { b",\n" };
        // Twice as far each time, so that a long string takes linear time.
        let next_cut = text.bytes().enumerate().skip(2 * length).find(|(_, byte)| cuts.contains(byte));
        length = next_cut.map_or(text.len(), |(cut, _)| cut + 1);
        let is_all = length == text.len();
        match Tokenizer::new(&GenericDialect, &text[..length]).tokenize_with_location() {
            Ok(mut tokens) if is_all || tokens.last().is_some_and(|last| ends_stretch(&last.token)) => {
                for TokenWithSpan { token, span } in &mut tokens {
                    *span = Span::new(shift(span.start), shift(span.end));
                    // Files joined with `cat` keep their byte order marks.
                    if *token == Token::Char('\u{feff}') {
                        *token = Token::Whitespace(Whitespace::Space);
                    }
                }
                return Ok((length, tokens));
            }
            Err(error) if is_all => return Err(TokenizerError { location: shift(error.location), ..error }),
            _ => {}
        }
    }
}

fn ends_stretch(token: &Token) -> bool {
    match token {
        Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => comment.ends_with('\n'),
        other => matches!(other, Token::Comma | Token::Whitespace(Whitespace::Newline | Whitespace::Space)),
    }
}

/// The place in the whole text of a `location` in a piece of it that begins at `start`.
pub(super) fn within(start: Location, location: Location) -> Location {
    match location.line {
        0 | 1 => Location::new(start.line, start.column + location.column - 1),
        line => Location::new(start.line + line - 1, location.column),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A pattern of the pieces that can begin, end or join tokens.
    const PIECES: &str =
        r#"([a-eEnNqQrRuUxX_0-9é,,,   ()\n\n\r\t.;'"`$#@&\\<>=*/!%?-]|id |INT|'a,\nb'|--|/\*|\*/|/\*!|\$\$|U&){0,24}"#;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn tokens_places_and_errors_are_those_of_datafusion(text in PIECES) {
            let ours = tokenize(&text).map(|lexemes| lexemes.iter().map(|lexeme| lexeme.expand(&text)).collect());
            prop_assert_eq!(ours, Tokenizer::new(&GenericDialect, &text).tokenize_with_location());
        }
    }
}
