//! Parses a target: where its columns come from, and the clauses after that.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::cursor::{Cursor, END};
use super::{ColumnSource, Request, TypedName, foreign};
use crate::error::{Result, suggestion};
use crate::evolve::model::{Allowance, Hazard, Target, quote};

const CLAUSES: [&str; 14] = [
    "PARTITIONED BY",
    "SORTED BY",
    "REWRITE DATA",
    "TBLPROPERTIES",
    "RENAME",
    "RENAMED FROM",
    "KEEP OTHER COLUMNS",
    "ADD ONLY",
    "DROP OTHER PROPERTIES",
    "ALLOW",
    "USING",
    "LOCATION",
    "COMMENT",
    "EXPECT VERSION",
];

/// The clauses that are about the statement, and not about the table that it wants.
#[derive(Default)]
pub(super) struct Guards {
    pub allow: Vec<Allowance>,
    pub expect_version: Option<String>,
    /// The table's `RENAMED FROM`, which only a target can have.
    pub renamed_from: Option<TypedName>,
}

impl Cursor<'_> {
    /// A target and its clauses. `takes_rows` is whether `AS query` may stand for its columns.
    pub fn target(&mut self, takes_rows: bool) -> Result<(Request, Guards)> {
        let start = *self;
        self.spark = self.says_using_iceberg();
        let mut target = Target::default();
        let source = self.source(&mut target)?;
        let guards = self.clauses(&mut target)?;
        let source = match (source, self.at("AS")) {
            (Some(source), false) => source,
            (None, false) => return start.expected("a column list, LIKE, SCHEMA OF or SCHEMA ID"),
            (_, true) if !takes_rows => {
                return self.fail("only CREATE TABLE takes AS. For the columns of a query, write SCHEMA OF (query).");
            }
            (Some(_), true) => {
                return self.fail(
                    "a table takes its columns either from a list or from AS. Create it, and then INSERT INTO it.",
                );
            }
            (None, true) => {
                self.advance();
                ColumnSource::Rows(self.query()?)
            }
        };
        if !self.at_end() && !self.at("INTO") {
            let hint = match self.word().map(|word| (word, suggestion(word, CLAUSES))) {
                Some((word, _)) if ["CREATE", "ALTER", "SELECT", "INSERT"].contains(&&*word.to_uppercase()) => {
                    " Is a semicolon missing?".into()
                }
                Some((_, nearest)) if !nearest.is_empty() => nearest.replace('"', ""),
                _ => format!(" The clauses are {}.", CLAUSES.join(", ")),
            };
            return self.expected_with(&format!("a clause or {END}"), &hint);
        }
        if self.spark {
            start.adopt_spark_conventions(&mut target)?;
        }
        Ok((Request::Target { source, target: Box::new(target) }, guards))
    }

    fn source(&mut self, target: &mut Target) -> Result<Option<ColumnSource>> {
        Ok(Some(if self.eat_token(&Token::LParen) {
            self.column_list(&Token::RParen, target)?;
            ColumnSource::ColumnList
        } else if self.eat("LIKE") {
            ColumnSource::Like(self.dotted("a table's name")?)
        } else if !self.eat("SCHEMA") {
            return Ok(None);
        } else if self.eat("ID") {
            ColumnSource::SchemaId(self.number("a schema ID", |_| true)?)
        } else if !self.eat("OF") {
            return self.expected("OF or ID");
        } else if self.eat_token(&Token::LParen) {
            let query = self.query()?;
            self.expect_token(&Token::RParen)?;
            ColumnSource::Query(query)
        } else if let Some(location) = self.peek_string() {
            self.advance();
            let named = self.eat("NAMED").then(|| self.string("a name in quotes")).transpose()?;
            ColumnSource::File { location, named, by_field_id: self.eat("BY FIELD ID") }
        } else {
            ColumnSource::Table(self.dotted("a table, a query in parentheses or a file in quotes")?)
        }))
    }

    pub fn query(&mut self) -> Result<Box<Query>> {
        // DataFusion would take `INTO 'folder/'` for the end of `SELECT .. INTO table`.
        match self.take_until(|next| next.at("INTO") && next.ahead().peek_string().is_some()) {
            [] => self.expected("a query"),
            tokens => foreign::query(self.text, tokens, &self.options),
        }
    }

    fn clauses(&mut self, target: &mut Target) -> Result<Guards> {
        let mut guards = Guards::default();
        let mut seen = Vec::new();
        let phrases = [&CLAUSES[..], if self.spark { &["CLUSTERED BY", "OPTIONS"] } else { &[] }].concat();
        loop {
            let start = *self;
            if self.at("USING") && *self.ahead().peek() == Token::LParen {
                self.advance();
                self.list(|cursor| {
                    let (path, using) = cursor.assignment()?;
                    cursor.add_using(target, path, using)
                })?;
                continue;
            }
            let Some(clause) = self.once(&phrases, &mut seen)? else {
                return Ok(guards);
            };
            let mut properties = vec![];
            match clause {
                "PARTITIONED BY" => {
                    target.partitioning.get_or_insert_default().extend(self.list(Self::partition_term)?)
                }
                "CLUSTERED BY" => {
                    let bucket = self.clustered_by(target)?;
                    target.partitioning.get_or_insert_default().push(bucket);
                }
                "OPTIONS" => {
                    let options = self.properties()?.into_iter();
                    target.properties.extend(options.map(|(key, value)| (format!("option.{key}"), value)));
                }
                "REWRITE DATA" => target.rewrites_data = true,
                "ADD ONLY" => target.add_only = true,
                "SORTED BY" => target.sort_order = Some(self.list(Self::sort_term)?),
                "TBLPROPERTIES" => properties = self.properties()?,
                "COMMENT" => properties.push(("comment".into(), self.string("a comment in quotes")?)),
                "RENAME" => target.renames = self.list(Self::renaming)?,
                "RENAMED FROM" => guards.renamed_from = Some(self.dotted("the table's old name")?),
                "KEEP OTHER COLUMNS" => target.keep_other_columns = true,
                "DROP OTHER PROPERTIES" => target.drop_other_properties = true,
                "LOCATION" => target.location = Some(self.string("a location in quotes")?),
                "USING" => self.expect("iceberg")?,
                guard => self.guard(guard, &mut guards)?,
            }
            if properties.into_iter().any(|(key, value)| target.properties.insert(key, value).is_some()) {
                return start.fail("COMMENT and the property 'comment' are the same thing. Keep one of them.");
            }
        }
    }

    /// Reads one of `phrases`, if one comes next and is not among those `seen`.
    pub fn once<'p>(&mut self, phrases: &[&'p str], seen: &mut Vec<&'p str>) -> Result<Option<&'p str>> {
        let start = *self;
        // By its first word, so that a slip in a later one is pointed at.
        let begins = |phrase: &&str| phrase.split(' ').next().is_some_and(|word| start.at(word));
        let Some(phrase) = phrases.iter().copied().find(begins) else { return Ok(None) };
        self.expect(phrase)?;
        if seen.contains(&phrase) {
            return start.fail(format!("{phrase} is given twice. Keep one."));
        }
        seen.push(phrase);
        Ok(Some(phrase))
    }

    pub fn guards(&mut self) -> Result<Guards> {
        let mut guards = Guards::default();
        let mut seen = Vec::new();
        while let Some(guard) = self.once(&["ALLOW", "EXPECT VERSION"], &mut seen)? {
            self.guard(guard, &mut guards)?;
        }
        Ok(guards)
    }

    fn guard(&mut self, phrase: &str, guards: &mut Guards) -> Result<()> {
        match phrase {
            "ALLOW" => guards.allow = self.allowances()?,
            _ => guards.expect_version = Some(self.string("a table's version in quotes")?),
        }
        Ok(())
    }

    pub fn allowances(&mut self) -> Result<Vec<Allowance>> {
        self.list(|cursor| {
            let Some(hazard) = Hazard::ALL.into_iter().find(|hazard| cursor.eat(hazard.name())) else {
                let mut names = Hazard::ALL.into_iter().filter(|hazard| hazard.needs_allow()).map(Hazard::name);
                return cursor.expected(&format!("a hazard ({})", names.join(", ")));
            };
            let paths = match (cursor.peek(), cursor.ahead().peek()) {
                // An empty list must not come to mean every column.
                (Token::LParen, Token::RParen) => return cursor.ahead().expected("a column"),
                (Token::LParen, _) => cursor.list(Self::path)?,
                _ => vec![],
            };
            if cursor.at("MAX") && !Hazard::COUNTING.contains(&hazard) {
                let counting = Hazard::COUNTING.map(Hazard::name).join(", ");
                return cursor
                    .fail(format!("{} counts no rows, so it takes no MAX. These do: {counting}.", hazard.name()));
            }
            let max = cursor.eat("MAX").then(|| cursor.number("a number of rows", |_| true)).transpose()?;
            Ok(Allowance { hazard, paths, max })
        })
    }

    /// `('key' = 'value', ..)`, in typed order.
    pub fn properties(&mut self) -> Result<Vec<(String, String)>> {
        let mut keys = HashSet::new();
        self.list(|cursor| {
            let start = *cursor;
            let key = cursor.property_key()?;
            if !keys.insert(key.clone()) {
                let key = if cursor.secret { "this property".into() } else { quote(&key) };
                return start.fail(format!("{key} is given twice. Keep one."));
            }
            // Spark lets the sign be left out.
            cursor.eat_token(&Token::Eq);
            Ok((key, cursor.property_value()?))
        })
    }

    /// A string, or words with dots between them, which keep their letter case.
    pub fn property_key(&mut self) -> Result<String> {
        const KEY: &str = "a property's key in quotes";
        if self.word().is_none() {
            return self.string(KEY);
        }
        let mut key = self.take(self.word(), KEY)?.to_owned();
        while self.eat_token(&Token::Period) {
            key += ".";
            key += self.take(self.word(), KEY)?;
        }
        Ok(key)
    }

    fn property_value(&mut self) -> Result<String> {
        const VALUE: &str = "a property's value in quotes";
        if let Some(boolean) = self.eat_any(&["true", "false"]) {
            return Ok(boolean.into());
        }
        self.signed_number().map_or_else(|| self.string(VALUE), Ok)
    }
}
