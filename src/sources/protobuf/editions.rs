//! Respells Protobuf's editions, which the parser does not know, as proto3. Each token stays on its line.

use itertools::Itertools;

/// The text for the parser, and whether it is in an edition, where any field may be absent.
pub(super) fn respell(text: &str) -> (String, bool) {
    let tokens = tokens(text);
    let at = |index: usize| tokens.get(index).map_or("", |(_, token)| *token);
    let is_edition = at(0) == "edition" && at(1) == "=";
    let is_name = |token: &str| token.starts_with(|first: char| first.is_alphabetic() || first == '_');
    let mut respelled = String::new();
    let mut copied = 0;
    let mut is_reserving_names = false;
    for (index, &(start, token)) in tokens.iter().enumerate() {
        let previous = index.checked_sub(1).map_or(";", at);
        let starts_statement = matches!(previous, ";" | "{" | "}");
        if starts_statement {
            is_reserving_names = token == "reserved" && is_name(at(index + 1)) && matches!(at(index + 2), "," | ";");
        }
        let spelling = match token {
            _ if is_reserving_names && !starts_statement && is_name(token) => format!("'{token}'"),
            _ if !is_edition => continue,
            _ if index == 0 => "syntax".into(),
            _ if index == 2 => "'proto3'".into(),
            // Proto3 has no defaults, and takes any option in parentheses.
            "default" if matches!(previous, "[" | ",") && at(index + 1) == "=" => "(default)".into(),
            "export" | "local" if starts_statement && matches!(at(index + 1), "message" | "enum") => String::new(),
            "option" if previous == "import" => String::new(),
            _ => continue,
        };
        respelled.extend([&text[copied..start], &spelling]);
        copied = start + token.len();
    }
    (respelled + &text[copied..], is_edition)
}

/// The words, strings and signs outside comments, each with its offset.
fn tokens(text: &str) -> Vec<(usize, &str)> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut tokens = vec![];
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let length = match first {
            '/' if rest.starts_with("//") => rest.find('\n'),
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map(|end| end + 4),
            '"' | '\'' => {
                let mut letters = rest.char_indices().skip(1).batching(|letters| match letters.next()? {
                    (_, '\\') => letters.next().map(|(at, _)| (at, '\\')),
                    letter => Some(letter),
                });
                letters.find(|(_, letter)| *letter == first).map(|(at, _)| at + 1)
            }
            _ if is_in_word(first) => rest.find(|letter| !is_in_word(letter)),
            _ => Some(first.len_utf8()),
        };
        let token = &rest[..length.unwrap_or(rest.len())];
        if !first.is_whitespace() && !token.starts_with("//") && !token.starts_with("/*") {
            tokens.push((start, token));
        }
        start += token.len();
    }
    tokens
}
