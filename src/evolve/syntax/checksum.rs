//! The checksum of a migration's steps. Tables store it, so it must never change.
//!
//! It is taken over tokens, so that neither the parser nor the renderer has a say in it.

use datafusion::sql::sqlparser::tokenizer::Token;
use sha2::{Digest, Sha256};

use super::{ParseOptions, Statement};
use crate::error::Result;

/// The checksum of `changes`. Covers what follows each change's table, but for `ALLOW (..)`, which one environment may
/// need and another not. Blanks, comments and the letter case of unquoted words do not count.
pub(crate) fn checksum<'a>(changes: impl IntoIterator<Item = &'a Statement>) -> Result<String> {
    let mut hash = Sha256::new();
    let mut add = |kind: char, text: &str| hash.update(format!("{kind}{}:{text}", text.len()));
    for change in changes {
        let mut cursor = change.cursor(&ParseOptions::default());
        cursor.change_head()?;
        while !cursor.at_end() {
            let mut after_allow = cursor;
            if after_allow.eat("ALLOW") && after_allow.allowances().is_ok() {
                cursor = after_allow;
                continue;
            }
            match (cursor.peek(), cursor.peek_string()) {
                (_, Some(text)) => add('s', &text),
                (Token::Word(quoted), _) => match cursor.word() {
                    Some(word) => add('w', &word.to_ascii_lowercase()),
                    None => add('q', &quoted.value.replace("\r\n", "\n")),
                },
                (Token::Number(digits, _), _) => add('n', digits),
                (Token::HexStringLiteral(digits), _) => add('x', &digits.to_ascii_lowercase()),
                // By character, since a blank is all that tells `> >` from `>>`.
                (signs, _) => {
                    for sign in signs.to_string().chars() {
                        add('p', &sign.to_string());
                    }
                }
            }
            cursor.advance();
        }
        add('p', ";");
    }
    Ok(hex::encode(&hash.finalize()[..16]))
}
