//! Input, cut into backslash commands and stretches of SQL that know their line.

use std::mem;
use std::path::Path;

use super::runner::Stop;
use crate::Statement;

#[derive(Default)]
pub(super) struct Script {
    /// Its name in errors; `None` for what was typed.
    pub name: Option<String>,
    pub parts: Vec<Part>,
    pub is_in_schema_folder: bool,
    lines: u64,
}

pub(super) struct Part {
    pub kind: PartKind,
    pub text: String,
    pub lines_before: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PartKind {
    Sql,
    Command,
}

impl Script {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    pub fn typed(text: &str) -> Self {
        Self::default().with_text(text)
    }

    pub fn read(path: &Path) -> Result<Self, Stop> {
        let name = crate::table::io::redact(&path.display().to_string());
        let text =
            std::fs::read_to_string(path).map_err(|error| Stop::Failed(format!("Cannot read {name}: {error}")))?;
        Ok(Self::named(name).with_text(&text))
    }

    fn with_text(mut self, text: &str) -> Self {
        // Not `lines()`: a CR may be part of a string.
        for line in text.split_terminator('\n') {
            self.push_line(line);
        }
        self
    }

    /// Adds a line, and tells whether it may have completed a statement or command.
    pub fn push_line(&mut self, line: &str) -> bool {
        let line = match line.trim_start_matches('\u{feff}') {
            first if self.lines == 0 && first.starts_with("#!") => "",
            first if self.lines == 0 => first,
            _ => line,
        };
        let is_command = line.trim_start().starts_with('\\') && self.is_complete();
        let kind = if is_command { PartKind::Command } else { PartKind::Sql };
        match self.parts.last_mut() {
            Some(part) if !is_command && part.kind == PartKind::Sql => part.text.extend(["\n", line]),
            _ => self.parts.push(Part {
                kind,
                text: if is_command { line.trim_end() } else { line }.into(),
                lines_before: self.lines,
            }),
        }
        self.lines += 1;
        is_command || line.trim_end().ends_with(';')
    }

    /// Whether no statement has begun and not ended.
    pub fn is_complete(&self) -> bool {
        let Some(Part { kind: PartKind::Sql, text, .. }) = self.parts.last() else { return true };
        // The added semicolon makes text with only blanks and comments complete.
        Statement::is_complete(&format!(";{text}"))
    }

    /// Hands over what has arrived. Later lines keep their numbers.
    pub fn take(&mut self) -> Self {
        Self { name: self.name.clone(), parts: mem::take(&mut self.parts), ..*self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_ends_at_a_semicolon_outside_quotes_and_comments() {
        for text in ["", "-- note", "SELECT 1;", "SELECT 1; -- done", "SELECT ';';\n", "\\d", "SELECT 1;\n\\d"] {
            assert!(Script::typed(text).is_complete(), "{text}");
        }
        for text in ["SELECT 1", "SELECT ';", "SELECT \";", "SELECT 1 -- ;", "/* ;", "SELECT $$;", "SELECT 1; SELECT"] {
            assert!(!Script::typed(text).is_complete(), "{text}");
        }
    }

    #[test]
    fn a_backslash_inside_a_statement_is_no_command() {
        let script = Script::typed("SELECT '\n\\q\n';\n\\d\nSELECT 2");
        let parts: Vec<_> = script.parts.iter().map(|part| (part.kind, part.lines_before)).collect();
        assert_eq!(parts, [(PartKind::Sql, 0), (PartKind::Command, 3), (PartKind::Sql, 4)]);
    }
}
