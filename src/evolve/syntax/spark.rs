//! Understands a statement as Spark's `SHOW CREATE TABLE` prints it.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Script;
use super::cursor::Cursor;
use crate::error::Result;
use crate::evolve::model::{
    Column, Engine, Name, PartitionTerm, Path, REDACTED, SortTerm, Target, Term, Transform, Type, quote,
};

impl Cursor<'_> {
    /// Whether the statement says `USING iceberg`. It looks ahead, since the clause comes after the types whose meaning
    /// it changes.
    pub fn says_using_iceberg(mut self) -> bool {
        self.take_until(|next| next.at("USING iceberg"));
        self.at("USING iceberg")
    }

    /// `(column) INTO n BUCKETS`, after `CLUSTERED BY`.
    pub fn clustered_by(&mut self, target: &Target) -> Result<PartitionTerm> {
        self.expect_token(&Token::LParen)?;
        let path = self.path()?;
        let source = if let [name] = path.names() { self.bare_path(name.as_str(), target) } else { path };
        self.expect_token(&Token::RParen)?;
        self.expect("INTO")?;
        let buckets = self.number("a number of buckets from 1 to 2147483647", |count: &i32| *count > 0)?;
        self.expect("BUCKETS")?;
        Ok(PartitionTerm { term: Term { transform: Transform::Bucket(buckets.unsigned_abs()), source }, name: None })
    }

    /// `COLLATE name`, if it comes next. Spark 4 prints it for strings.
    pub fn collation(&mut self) -> Result<()> {
        if self.eat("COLLATE") && !self.eat("UTF8_BINARY") {
            self.expected_with("UTF8_BINARY", " Iceberg compares strings by their bytes: leave out COLLATE.")
        } else {
            Ok(())
        }
    }

    /// Takes out the properties that Spark prints but no table stores, sets what they stand for, and leaves open
    /// what Spark does not print.
    pub fn adopt_spark_conventions(&self, target: &mut Target) -> Result<()> {
        target.printed_by = Some(Engine::Spark);
        target.properties.remove("format");
        target.properties.remove("current-snapshot-id");
        // These two are redacted too, if they name a column such as `url`. The differ then takes the table's.
        let shown = |target: &mut Target, key: &str| {
            if target.properties.get(key)? == REDACTED { None } else { target.properties.remove(key) }
        };
        if let Some(text) = shown(target, "sort-order") {
            let Some(terms) = self.printed_sort_order(&text, target).or_else(|| self.sort_order(&text)) else {
                return self.fail(format!("cannot read 'sort-order' = {}. Write it as SORTED BY (..).", quote(&text)));
            };
            if target.sort_order.replace(terms).is_some() {
                return self.fail("SORTED BY and the property 'sort-order' are the same thing. Keep one of them.");
            }
        }
        if let Some(text) = shown(target, "identifier-fields") {
            let key = self.identifier_fields(&text, target);
            for path in &key {
                require_nested(&mut target.columns, path.names());
            }
            if target.key.replace(key).is_some() {
                return self
                    .fail("PRIMARY KEY and the property 'identifier-fields' are the same thing. Keep one of them.");
            }
        }
        for column in &mut target.columns {
            leave_open(column, false);
        }
        Ok(())
    }

    fn sort_order(&self, text: &str) -> Option<Vec<SortTerm>> {
        let script = Script::tokenize(text).ok()?;
        script.cursor(self.options).list_until(&Token::EOF, Cursor::sort_term).ok()
    }

    /// Parses a sort order as Iceberg prints it: each field with its direction and its place for nulls, and no name in
    /// quotes.
    fn printed_sort_order(&self, text: &str, target: &Target) -> Option<Vec<SortTerm>> {
        let mut terms = vec![];
        let mut rest = text;
        while !rest.is_empty() {
            let (field, after) = rest.split_once(" NULLS ")?;
            let (nulls, after) = after.split_once(", ").unwrap_or((after, ""));
            let (term, direction) = field.rsplit_once(' ')?;
            // The transform is read with a plain name in place of the column's.
            let (name, plain) = match term.strip_suffix(')').and_then(|call| call.split_once('(')) {
                _ if find(&target.columns, term).is_some() => (term, "c".into()),
                Some(("bucket", inner)) => inner.split_once(", ").map(|(n, name)| (name, format!("bucket({n}, c)")))?,
                Some(("truncate", inner)) => {
                    inner.rsplit_once(", ").map(|(name, width)| (name, format!("truncate({width}, c)")))?
                }
                call => call.map(|(function, name)| (name, format!("{function}(c)")))?,
            };
            let mut field = self.sort_order(&format!("{plain} {direction} NULLS {nulls}"))?.pop()?;
            field.term.source = Path(find(&target.columns, name)?);
            terms.push(field);
            rest = after;
        }
        Some(terms)
    }

    /// Parses a key printed as `[a,b]`, where a name may hold a comma too.
    fn identifier_fields(&self, text: &str, target: &Target) -> Vec<Path> {
        let text = text.trim();
        let mut rest = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
        let mut key = vec![];
        while !rest.trim().is_empty() {
            let mut ends = rest.match_indices(',').map(|(end, _)| end).take(8).chain([rest.len()]).peekable();
            let first = ends.peek().copied().unwrap_or_default();
            let found = ends.find_map(|end| Some((end, Path(find(&target.columns, &rest[..end])?))));
            let (end, path) = found.unwrap_or_else(|| (first, self.bare_path(rest[..first].trim(), target)));
            key.push(path);
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        key
    }

    fn bare_path(&self, text: &str, target: &Target) -> Path {
        Path(find(&target.columns, text).unwrap_or_else(|| text.split('.').map(|name| self.unquoted(name)).collect()))
    }
}

/// The field whose path is `dotted`. Nothing in it is quoted, so a dot is part of a name only if a field has that name.
fn find(columns: &[Column], dotted: &str) -> Option<Vec<Name>> {
    let whole = Name::any_case(dotted).pick(columns, |column| &column.name).map(|column| vec![column.spelling()]);
    whole.or_else(|| {
        columns.iter().find_map(|column| {
            let (name, rest) = dotted.split_at_checked(column.name.len())?;
            if !name.eq_ignore_ascii_case(&column.name) {
                return None;
            }
            let rest = rest.strip_prefix('.')?;
            Some([vec![column.spelling()], find(column.ty.children(), rest)?].concat())
        })
    })
}

/// Makes a struct's field in the key `NOT NULL`, which Spark does not print.
fn require_nested(columns: &mut [Column], path: &[Name]) {
    if let [first, rest @ ..] = path
        && let Some(column) = columns.iter_mut().find(|column| column.name == first.as_str())
    {
        require_nested(column.ty.children_mut(), rest);
        let inner =
            column.ty.children_mut().iter_mut().find(|it| rest.first().is_some_and(|to| to.as_str() == it.name));
        if let Some(field) = inner {
            field.required = true;
        }
    }
}

/// Marks as unstated what Spark cannot print. Spark has no UUID and no FIXED, and before version 4 prints neither a
/// default nor a nested `NOT NULL`.
fn leave_open(column: &mut Column, is_nested: bool) {
    let nullability = is_nested && !column.required;
    let default = column.write_default.is_none();
    let types = match column.ty {
        Type::String => vec![Type::Uuid],
        Type::Binary => vec![Type::Fixed(1)],
        _ => vec![],
    };
    let unstated = column.unstated_mut();
    unstated.types = types;
    unstated.nullability = nullability;
    unstated.default = default;
    for child in column.ty.children_mut() {
        leave_open(child, true);
    }
}
