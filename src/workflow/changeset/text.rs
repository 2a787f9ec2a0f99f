//! Users' text in GitHub's Markdown. Only in code does GitHub make no markup, link, mention or emoji of it.

use itertools::Itertools;

/// `text` on one line, with what cannot be seen spelled out, and cut after `limit` characters.
fn visible(text: &str, limit: usize) -> String {
    // Controls, and the characters that join or reorder text, which can make a name pass for another.
    let is_hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    let mut shown = String::new();
    for c in text.chars().take(limit) {
        if is_hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// What follows a text that was cut.
fn rest(text: &str, limit: usize) -> String {
    match text.chars().count().saturating_sub(limit) {
        0 => String::new(),
        more => format!(" *({more} more characters left out)*"),
    }
}

fn fence(text: &str, shortest: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest + 1))
}

fn span(text: &str) -> String {
    if text.is_empty() {
        return "*(empty)*".into();
    }
    // A renderer takes a space off each end.
    let pad = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{0}{pad}{text}{pad}{0}", fence(text, 1))
}

/// A name or a value, as code.
pub(super) fn code(text: &str, limit: usize) -> String {
    span(&visible(text, limit)) + &rest(text, limit)
}

/// Our sentences, which may quote anything. Every word that is more than letters, or a plain number, becomes code.
pub(super) fn prose(text: &str, limit: usize) -> String {
    let shown = visible(&text.replace('\n', " "), limit);
    let word = |word: &str| {
        let core = word.trim_end_matches(['.', ',', ';', ':']);
        let bare = core.trim_start_matches('(').trim_end_matches(')');
        let is_word = bare.chars().all(|c| c.is_alphabetic() || c == '\'') && !bare.eq_ignore_ascii_case("www");
        let is_number = bare.chars().all(|c| c.is_ascii_digit() || c == ',' || c == '.');
        // Seven hexadecimal digits may be taken for a commit.
        let is_hash = bare.len() >= 7 && bare.chars().all(|c| c.is_ascii_hexdigit());
        if (is_word || is_number) && !is_hash { word.to_owned() } else { span(core) + &word[core.len()..] }
    };
    // `coalesce(a, b)` is one word.
    let is_open = |word: &str| !word.starts_with('(') && word.matches('(').count() > word.matches(')').count();
    let words = shown.split(' ').filter(|word| !word.is_empty()).map(String::from);
    let words =
        words.coalesce(|first, next| if is_open(&first) { Ok(format!("{first} {next}")) } else { Err((first, next)) });
    words.map(|it| word(&it)).join(" ") + &rest(text, limit)
}

/// What may stand in a table's cell, where even code does not hide a bar.
pub(super) fn cell(markdown: &str) -> String {
    markdown.replace('|', "\\|")
}

/// A block of SQL, cut after `lines` lines.
pub(super) fn block(sql: &str, lines: usize, width: usize) -> String {
    let line = |line: &str| visible(line, width) + if line.chars().count() > width { " (cut)" } else { "" };
    let shown = sql.lines().take(lines).map(line).join("\n");
    let more = sql.lines().count().saturating_sub(lines);
    let rest = if more > 0 { format!("\n*{more} more lines are left out.*\n") } else { String::new() };
    format!("{0}sql\n{shown}\n{0}\n{rest}", fence(&shown, 3))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_call_is_one_piece_of_code() {
        let note = "It has 1 null (in 2 files). Add USING coalesce(id, ..) to fill it.";
        assert_eq!(super::prose(note, 100), "It has 1 null (in 2 files). Add USING `coalesce(id, ..)` to fill it.");
    }
}
