//! Parses columns, their attributes and constants.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::{Cursor, error_at};
use super::expression::USING_IS_LAST;
use crate::error::Result;
use crate::evolve::model::{Column, Constant, Name, Origin, Path, Target};

const ATTRIBUTES: [&str; 6] = ["NOT NULL", "NULL", "DEFAULT", "COMMENT", "RENAMED FROM", "RESTORED"];

/// The place in which a column is declared, which decides the attributes it may have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DeclaredIn {
    Target,
    AddColumn,
}

impl Cursor<'_> {
    /// A target's columns and key, and then `close`.
    pub fn column_list(&mut self, close: &Token, target: &mut Target) -> Result<()> {
        self.list_until(close, |cursor| {
            let start = *cursor;
            let key = if cursor.eat_key_constraint() {
                let key = cursor.list(Self::path)?;
                cursor.eat("NOT ENFORCED");
                key
            } else {
                let mut column = cursor.column(DeclaredIn::Target, 0)?;
                let key = cursor.eat("PRIMARY KEY").then(|| vec![Path(vec![column.spelling()])]);
                if key.is_some() {
                    column = cursor.attributes(column, DeclaredIn::Target)?;
                }
                if let Some(using) = cursor.using()? {
                    cursor.add_using(target, Path(vec![column.spelling()]), using)?;
                    if ATTRIBUTES.iter().chain(&["PRIMARY KEY"]).any(|attribute| cursor.at(attribute)) {
                        return cursor.fail(USING_IS_LAST);
                    }
                }
                target.columns.push(column);
                let Some(key) = key else { return Ok(()) };
                key
            };
            match target.key.replace(key) {
                Some(_) => {
                    start.fail("PRIMARY KEY is given twice. For a key of several columns, write PRIMARY KEY (a, b).")
                }
                None => Ok(()),
            }
        })?;
        Ok(())
    }

    fn eat_key_constraint(&mut self) -> bool {
        let mut next = *self;
        if next.eat("CONSTRAINT") {
            next.advance();
        }
        let found = next.eat("PRIMARY KEY") && (*next.peek() == Token::LParen || self.at("PRIMARY"));
        if found {
            *self = next;
        }
        found
    }

    /// A column or a struct's field, inside `depth` nested types.
    pub fn column(&mut self, declared_in: DeclaredIn, depth: usize) -> Result<Column> {
        let name = self.name("a column's name")?;
        let column = self.declaration(name, declared_in, depth)?;
        if depth > 0 && self.at("USING") {
            return self.fail("only a top-level column takes USING here. After the list, write USING (path = ..).");
        }
        Ok(column)
    }

    /// Parses what follows a column's name: its type and attributes.
    pub fn declaration(&mut self, name: Name, declared_in: DeclaredIn, depth: usize) -> Result<Column> {
        self.eat_token(&Token::Colon);
        let ty = self.data_type(declared_in, depth)?;
        self.attributes(Column { any_case: name.any_case, ..Column::new(name.text, ty) }, declared_in)
    }

    fn attributes(&mut self, mut column: Column, declared_in: DeclaredIn) -> Result<Column> {
        let mut seen = Vec::new();
        while self.word().is_some() {
            let start = *self;
            let Some(attribute) = self.once(&ATTRIBUTES, &mut seen)? else { break };
            for [one, other] in [["NOT NULL", "NULL"], ["RENAMED FROM", "RESTORED"]] {
                if seen.contains(&one) && seen.contains(&other) {
                    return start.fail(format!("a column cannot be both {one} and {other}. Keep one."));
                }
            }
            match (attribute, declared_in) {
                ("NOT NULL", _) => column.required = true,
                ("NULL", _) => {}
                ("COMMENT", _) => column.comment = Some(self.string("a comment in quotes")?),
                ("DEFAULT", _) => {
                    let location = self.location();
                    if let Some(default) = self.constant()? {
                        column =
                            column.with_default(&default).map_err(|error| error_at(location, error.to_string()))?;
                    }
                }
                ("RESTORED", DeclaredIn::Target) => column.origin = Origin::Restored,
                (_, DeclaredIn::Target) => column = column.renamed_from(self.name("the column's old name")?),
                (_, DeclaredIn::AddColumn) => {
                    let step = if attribute == "RESTORED" { "RESTORE COLUMN" } else { "RENAME COLUMN" };
                    return start
                        .fail(format!("{attribute} belongs in the column list of EVOLVE TO. Use {step} here."));
                }
            }
        }
        Ok(column)
    }

    /// A constant; `None` is `NULL`.
    pub fn constant(&mut self) -> Result<Option<Constant>> {
        let parenthesized = self.eat_token(&Token::LParen);
        let constant = if self.eat("NULL") { None } else { Some(self.value()?) };
        if parenthesized {
            self.expect_token(&Token::RParen)?;
        }
        Ok(constant)
    }

    fn value(&mut self) -> Result<Constant> {
        if let Some(boolean) = self.eat_any(&["TRUE", "FALSE"]) {
            return Ok(Constant::Boolean(boolean == "TRUE"));
        }
        if let Some(number) = self.signed_number() {
            return Ok(Constant::Number(number));
        }
        if let Token::HexStringLiteral(digits) = self.peek() {
            return self.take(hex::decode(digits).ok().map(Constant::Bytes), "pairs of hexadecimal digits");
        }
        // In `DATE '2024-01-31'` the type adds nothing: the column's own decides.
        let mut text = *self;
        if text.word().is_some() && text.primitive().is_err() {
            text = *self;
        }
        let Ok(value) = text.string("") else {
            return self.expected_with("a constant", " Iceberg stores a default as a value, never as an expression. Write the value, or fill the column with USING.");
        };
        *self = text;
        Ok(Constant::Text(value))
    }

    pub fn signed_number(&mut self) -> Option<String> {
        let (sign, next) = match self.peek() {
            Token::Minus => ("-", self.ahead()),
            Token::Plus => ("", self.ahead()),
            _ => ("", *self),
        };
        let Token::Number(digits, _) = next.peek() else { return None };
        *self = next.ahead();
        Some(format!("{sign}{digits}"))
    }
}
