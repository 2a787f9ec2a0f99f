//! Makes SQL of what Spark's `SHOW CREATE TABLE` prints, before it is tokenized.
//!
//! Spark prints a quote in a string as `\'`, but leaves a backslash as it is. It does not quote a name such as
//! `1st`, nor any name after `CLUSTERED BY`. Not even Spark reads all of this back.

const MARK: &str = "USING iceberg";
const CLUSTERED: &str = "\nCLUSTERED BY (";
/// The texts that can stand before a string that Spark prints.
const BEFORE_A_STRING: [&str; 5] = ["COMMENT ", "DEFAULT ", "LOCATION ", "\n  ", " = "];

/// The script with Spark's statements made standard SQL, line for line. A statement that `parses` keeps its strings:
/// otherwise a value that ends in a backslash could turn the next value into SQL.
pub(super) fn standardize(script: String, parses: fn(&str) -> bool) -> String {
    if !script.contains(MARK) {
        return script;
    }
    let mut standardized = String::with_capacity(script.len());
    let mut rest = script.as_str();
    while !rest.is_empty() {
        let standard = Reading::of(rest, false);
        let length = standard.as_ref().map_or(rest.len(), |reading| reading.length);
        let statement = &rest[..length];
        let standard = standard.filter(Reading::is_sparks);
        let may_have_escapes =
            statement.contains("\\'") && !parses(standard.as_ref().map_or(statement, |reading| reading.text.as_str()));
        let escaped = may_have_escapes.then(|| Reading::of(rest, true)).flatten().filter(Reading::is_sparks);
        match escaped.or(standard) {
            Some(reading) => {
                standardized += &reading.text;
                rest = &rest[reading.length..];
            }
            None => {
                standardized += &rest[..length];
                rest = &rest[length..];
            }
        }
    }
    standardized
}

/// One way to read the first statement of a text.
#[derive(Default)]
struct Reading {
    text: String,
    /// The length of the text that it covers, with its `;`.
    length: usize,
    is_change: Option<bool>,
    has_mark: bool,
    open_parentheses: isize,
    /// Whether a string or the statement begins or ends where it cannot.
    is_garbled: bool,
}

impl Reading {
    fn is_sparks(&self) -> bool {
        self.has_mark && !self.is_garbled
    }

    /// Reads the first statement of `script`. `None` if its end cannot be told.
    fn of(script: &str, has_escapes: bool) -> Option<Self> {
        let mut reading = Self::default();
        let mut rest = script;
        while let Some(first) = rest.chars().next() {
            let through = |end: &str| Some(rest[1..].find(end)? + 1 + end.len());
            let length = match first {
                '\'' => {
                    rest = reading.string(&rest[1..], has_escapes)?;
                    continue;
                }
                '\n' if let Some((name, after)) = clustered_by(rest) => {
                    reading.text += &format!("{CLUSTERED}`{}`", name.replace('`', "``"));
                    reading.open_parentheses += 1;
                    rest = after;
                    continue;
                }
                '`' | '"' => through(&rest[..1])?,
                '-' if rest.starts_with("--") => rest.find('\n').unwrap_or(rest.len()),
                '/' if rest.starts_with("/*") => through("*/")?,
                '$' if !reading.text.ends_with(is_in_word) => return None,
                _ if is_in_word(first) => {
                    reading.has_mark |= rest.starts_with(MARK);
                    let (word, after) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
                    reading.word(word, after);
                    rest = after;
                    continue;
                }
                _ => first.len_utf8(),
            };
            reading.open_parentheses += isize::from(first == '(') - isize::from(first == ')');
            reading.is_garbled |= first == '\\' || reading.is_change == Some(false);
            reading.is_garbled |= first == ';' && reading.open_parentheses != 0;
            if has_escapes && reading.is_garbled {
                return None;
            }
            reading.text += &rest[..length];
            rest = &rest[length..];
            if first == ';' {
                break;
            }
        }
        Some(Self { length: script.len() - rest.len(), ..reading })
    }

    fn word(&mut self, word: &str, after: &str) {
        self.is_change
            .get_or_insert_with(|| ["CREATE", "ALTER", "EXPLAIN"].iter().any(|verb| verb.eq_ignore_ascii_case(word)));
        self.is_garbled |= word.len() > 1 && after.starts_with('\'');
        let before = self.text.trim_end();
        let is_value = before.ends_with(|c: char| is_in_word(c) || "=+-'".contains(c))
            || before.ends_with("DEFAULT (")
            || before.strip_suffix('.').is_some_and(|whole| {
                whole.rsplit(|c| !is_in_word(c)).next().is_some_and(|it| it.parse::<u128>().is_ok())
            });
        if word.starts_with(|c: char| c.is_ascii_digit()) && !word.bytes().all(|b| b.is_ascii_digit()) && !is_value {
            self.text += &format!("`{word}`")
        } else {
            self.text += word
        }
    }

    /// Reads a string from after its first quote, and returns what follows it.
    fn string<'a>(&mut self, mut rest: &'a str, has_escapes: bool) -> Option<&'a str> {
        self.text.push('\'');
        loop {
            let (part, after) = rest.split_once('\'')?;
            rest = after;
            match part.strip_suffix('\\') {
                Some(part) if has_escapes && !ends_string(after) => self.text += &format!("{part}''"),
                _ if !has_escapes && after.starts_with('\'') => {
                    self.text += &format!("{part}''");
                    rest = &after[1..];
                }
                _ => {
                    self.text += &format!("{part}'");
                    self.is_garbled |= after.starts_with(|c: char| !c.is_whitespace() && !",)>;=".contains(c));
                    return Some(after);
                }
            }
        }
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Whether a `\'` before this text is the end of a string that ends in a backslash: the next quote opens another.
fn ends_string(after: &str) -> bool {
    let opens_another = |(between, _): (&str, &str)| {
        let is_in_name = between.matches('`').count() % 2 == 1 && !between.ends_with('\\');
        is_in_name || between.starts_with(");") || BEFORE_A_STRING.iter().any(|start| between.ends_with(start))
    };
    [",", ")", ">", " = '", "\n", "\r"].iter().any(|next| after.starts_with(next))
        && after.split_once('\'').is_none_or(opens_another)
}

/// The bare name in a `CLUSTERED BY` that begins here, and the text from its `)` on.
fn clustered_by(text: &str) -> Option<(&str, &str)> {
    let rest = text.strip_prefix(CLUSTERED)?;
    let line = rest.split_once('\n').filter(|(_, next)| next.starts_with("INTO "))?.0;
    let name = line.trim_end().strip_suffix(')')?;
    let is_quoted = ['`', '"'].iter().any(|quote| name.strip_prefix(*quote).is_some_and(|rest| rest.ends_with(*quote)));
    (!is_quoted).then(|| rest.split_at(name.len()))
}
