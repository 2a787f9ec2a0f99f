//! The SQL spelling of names, constants, types and terms. It always fits on one line.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{Column, Constant, Name, PartitionTerm, Path, Position, SortTerm, Term, Transform, Type};

/// Words that a reader, or the parser, could take for syntax where a name stands.
const RESERVED: [&str; 14] = [
    "after",
    "allow",
    "as",
    "column",
    "columns",
    "constraint",
    "expect",
    "first",
    "if",
    "not",
    "null",
    "primary",
    "table",
    "to",
];

/// `text` as a SQL string literal.
pub(crate) fn quote(text: &str) -> String {
    delimit(text, '\'')
}

/// Puts `text` between two `mark`s. Line ends and other control characters take the standard's `U&` escapes, so that
/// neither an editor nor a comment marker can change them.
fn delimit(text: &str, mark: char) -> String {
    let is_hidden = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}');
    let escaped = text.contains(is_hidden);
    let mut sql = String::from(if escaped { "U&" } else { "" });
    sql.push(mark);
    for c in text.chars() {
        match c {
            c if c == mark || (escaped && c == '\\') => sql.extend([c, c]),
            c if is_hidden(c) => sql += &format!("\\{:04X}", u32::from(c)),
            c => sql.push(c),
        }
    }
    sql.push(mark);
    sql
}

fn write_name(f: &mut Formatter, name: &str) -> fmt::Result {
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && !RESERVED.contains(&name);
    if plain { f.write_str(name) } else { f.write_str(&delimit(name, '"')) }
}

impl Name {
    /// The name in quotes, even if it needs none.
    pub(crate) fn quoted(&self) -> String {
        delimit(&self.text, '"')
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_name(f, &self.text)
    }
}

impl Display for Path {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}", self.0.iter().format("."))
    }
}

impl Display for Constant {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Boolean(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Self::Number(text) => f.write_str(text),
            Self::Text(text) => f.write_str(&quote(text)),
            Self::Bytes(bytes) => write!(f, "X'{}'", hex::encode_upper(bytes)),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let not_null = |column: &Column| if column.required { " NOT NULL" } else { "" };
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Int => f.write_str("INT"),
            Self::Long => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Date => f.write_str("DATE"),
            Self::Time => f.write_str("TIME"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::Timestamptz => f.write_str("TIMESTAMPTZ"),
            Self::TimestampNs => f.write_str("TIMESTAMP_NS"),
            Self::TimestamptzNs => f.write_str("TIMESTAMPTZ_NS"),
            Self::String => f.write_str("STRING"),
            Self::Uuid => f.write_str("UUID"),
            Self::Fixed(length) => write!(f, "FIXED({length})"),
            Self::Binary => f.write_str("BINARY"),
            Self::Unknown => f.write_str("UNKNOWN"),
            Self::Variant => f.write_str("VARIANT"),
            Self::Geometry { crs: None } => f.write_str("GEOMETRY"),
            Self::Geometry { crs: Some(crs) } => write!(f, "GEOMETRY({})", quote(crs)),
            Self::Geography { crs: None, algorithm: None } => f.write_str("GEOGRAPHY"),
            Self::Geography { crs, algorithm } => {
                let arguments = [Some(crs.as_deref().unwrap_or("OGC:CRS84")), algorithm.as_deref()];
                write!(f, "GEOGRAPHY({})", arguments.into_iter().flatten().map(quote).format(", "))
            }
            Self::Struct(fields) => write!(f, "STRUCT<{}>", fields.iter().format(", ")),
            Self::List(element) => write!(f, "ARRAY<{}{}>", element.ty, not_null(element)),
            Self::Map(entry) => write!(f, "MAP<{}, {}{}>", entry[0].ty, entry[1].ty, not_null(&entry[1])),
        }
    }
}

impl Column {
    /// The column as a column list spells it, without its name.
    pub(crate) fn declaration(&self) -> String {
        self.ty.to_string() + &self.attributes()
    }

    /// The SQL that follows the type, with a space before each attribute.
    pub(crate) fn attributes(&self) -> String {
        let mut sql = String::new();
        if self.required {
            sql += " NOT NULL";
        }
        if let Some(default) = self.default() {
            sql += &format!(" DEFAULT {default}");
        }
        if let Some(comment) = &self.comment {
            sql += &format!(" COMMENT {}", quote(comment));
        }
        sql
    }
}

impl Display for Column {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_name(f, &self.name)?;
        write!(f, " {}", self.declaration())
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::First => f.write_str("FIRST"),
            Self::After(name) => write!(f, "AFTER {name}"),
        }
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let source = &self.source;
        match &self.transform {
            Transform::Identity => write!(f, "{source}"),
            Transform::Bucket(count) => write!(f, "bucket({count}, {source})"),
            Transform::Truncate(width) => write!(f, "truncate({width}, {source})"),
            Transform::Other(name) => write!(f, "{}({source})", delimit(name, '"')),
            known => write!(f, "{}({source})", String::from(known.clone())),
        }
    }
}

impl Display for PartitionTerm {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}", self.term)?;
        if let Some(name) = &self.name {
            write!(f, " AS {name}")?;
        }
        Ok(())
    }
}

impl Display for SortTerm {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let order = match (self.descending, self.nulls_first) {
            (false, true) => "",
            (false, false) => " ASC NULLS LAST",
            (true, false) => " DESC",
            (true, true) => " DESC NULLS FIRST",
        };
        write!(f, "{}{order}", self.term)
    }
}
