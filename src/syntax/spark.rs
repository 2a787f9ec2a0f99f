//! Understands a statement as Spark's `SHOW CREATE TABLE` prints it.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Script;
use super::cursor::Cursor;
use crate::error::Result;
use crate::model::{Path, SortTerm, Target, quote};

impl Cursor<'_> {
    /// Looks ahead, since the clause comes after the types whose meaning it changes.
    pub fn says_using_iceberg(mut self) -> bool {
        self.take_until(|next| next.at("USING iceberg"));
        self.at("USING iceberg")
    }

    /// Takes out the properties that Spark prints but no table stores, and sets what they stand for.
    pub fn adopt_spark_properties(&self, target: &mut Target) -> Result<()> {
        target.properties.remove("format");
        target.properties.remove("current-snapshot-id");
        if let Some(text) = target.properties.remove("sort-order") {
            let Some(terms) = self.sort_order(&text) else {
                return self.fail(format!("cannot read 'sort-order' = {}. Write it as SORTED BY (..).", quote(&text)));
            };
            if target.sort_order.replace(terms).is_some() {
                return self.fail("SORTED BY and the property 'sort-order' are the same thing. Keep one of them.");
            }
        }
        if let Some(text) = target.properties.remove("identifier-fields") {
            let names = text.trim().trim_start_matches('[').trim_end_matches(']').split(',').map(str::trim);
            let key = names.filter(|name| !name.is_empty()).map(|name| self.bare_path(name, target)).collect();
            if target.key.replace(key).is_some() {
                return self
                    .fail("PRIMARY KEY and the property 'identifier-fields' are the same thing. Keep one of them.");
            }
        }
        Ok(())
    }

    fn sort_order(&self, text: &str) -> Option<Vec<SortTerm>> {
        let script = Script::tokenize(text).ok()?;
        script.cursor(self.options).list_until(&Token::EOF, Cursor::sort_term).ok()
    }

    /// Spark quotes nothing here, so a dot is part of a name only if a column has that name.
    fn bare_path(&self, text: &str, target: &Target) -> Path {
        match text.contains('.') && target.columns.iter().any(|column| column.name == text) {
            true => Path::from(text),
            false => Path(text.split('.').map(|name| self.unquoted(name)).collect()),
        }
    }
}
