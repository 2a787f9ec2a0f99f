//! The tables and columns that one view's SQL refers to.
//!
//! Tables come from its syntax tree. Columns come from its tokens, so that no clause can hide one.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, HiveDialect, MySqlDialect, SparkSqlDialect};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use itertools::Itertools;

use crate::evolve::model::Path;
use crate::table::catalog::{TableName, View};

/// The most tokens of a readable view. The syntax tree of a longer one could be too deep to walk.
const MAX_TOKENS: usize = 50_000;
const STAR: &str = "*";

/// Names with dots between them, in lower case: engines differ in whether case matters.
type Dotted = Vec<String>;

#[derive(Debug, Default)]
pub(super) struct Usage {
    /// The namespace of the names that have none.
    namespace: Dotted,
    relations: Vec<Relation>,
    /// Every name in the text, and each `*` that stands for columns.
    names: Vec<Dotted>,
    /// Whether it takes columns without naming them, as a natural join does.
    takes_all: bool,
}

/// A table or view in a `FROM`.
#[derive(Debug)]
struct Relation {
    name: Dotted,
    alias: Option<String>,
}

impl Usage {
    /// The view's usage in each dialect that it has. `None` if any of them cannot be read.
    pub fn of(name: &TableName, view: &View) -> Option<Vec<Self>> {
        let namespace = if view.default_namespace.is_empty() { &name.namespace } else { &view.default_namespace };
        let read = |(dialect, sql): &(String, String)| {
            // Quotes mean other things to Spark. Of these parsers, only MySQL's reads its backslash in a string.
            let dialects: [&dyn Dialect; 4] = match dialect.to_lowercase().as_str() {
                "spark" | "hive" => [&SparkSqlDialect, &MySqlDialect {}, &HiveDialect {}, &GenericDialect],
                _ => [&GenericDialect, &SparkSqlDialect, &HiveDialect {}, &MySqlDialect {}],
            };
            let usage = dialects.into_iter().find_map(|dialect| Self::read(dialect, sql))?;
            Some(Self { namespace: lower(namespace), ..usage })
        };
        view.queries.iter().map(read).collect::<Option<Vec<_>>>().filter(|usages| !usages.is_empty())
    }

    fn read(dialect: &dyn Dialect, sql: &str) -> Option<Self> {
        let mut tokens = Tokenizer::new(dialect, sql).tokenize().ok()?;
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        let has = |keyword| tokens.iter().any(|token| is(token, keyword));
        // `IDENTIFIER('t')` and `TABLE t` name a table where the tree has none.
        let is_indirect = |(first, next): (&Token, &Token)| is(first, "identifier") && *next == Token::LParen;
        if tokens.len() > MAX_TOKENS || has("table") || tokens.iter().tuple_windows().any(is_indirect) {
            return None;
        }
        let takes_all = has("natural") || has("pivot") || has("unpivot") || has("match_recognize") || !has("select");
        let mut usage = Self { names: names(&tokens), takes_all, ..Self::default() };
        let statements = Parser::parse_sql(dialect, sql).ok().filter(|statements| statements.len() == 1)?;
        statements.visit(&mut usage).is_continue().then_some(usage)
    }

    pub fn reads(&self, table: &TableName) -> bool {
        self.relations.iter().any(|relation| self.may_be(relation, table))
    }

    /// Whether it may use the field at `path` of `table`, by itself or within a whole struct.
    pub fn may_use(&self, table: &TableName, path: &Path) -> bool {
        let path = path.folded();
        let mentions = |name: &Dotted| {
            let is_candidate = |index: &usize| name[*index] == STAR || path.first() == Some(&name[*index]);
            (0..name.len()).filter(is_candidate).any(|index| {
                let is_foreign = index > 0 && self.is_only_of_another(&name[index - 1], table);
                // `address.*` is covered by its `address`.
                let is_of_struct = index > 0 && name[index] == STAR && !self.is_relation(&name[index - 1]);
                !is_foreign && !is_of_struct && !is_sibling(&name[index..], &path)
            })
        };
        self.takes_all || self.names.iter().any(mentions)
    }

    /// Whether `relation` may be `table`. Engines know a catalog by any name, so whatever stands before the namespace
    /// is passed over.
    fn may_be(&self, relation: &Relation, table: &TableName) -> bool {
        let wanted = lower(table.namespace.iter().chain([&table.name]));
        let name = &relation.name;
        let wanted_text = wanted.join(".");
        let is_it = |name: &[String]| {
            let relative = [&self.namespace[..], name].concat();
            // Trino writes a nested namespace as one name.
            [name, &relative].iter().any(|name| (0..name.len()).any(|start| name[start..].join(".") == wanted_text))
        };
        // As `orders.branch_audit` and `"orders$files"` are.
        let without_suffix = name.split_last().map(|(last, outer)| match last.rsplit_once('$') {
            Some((table, _)) => [outer, &[table.to_owned()]].concat(),
            None => outer.to_vec(),
        });
        is_it(name) || without_suffix.is_some_and(|name| !name.is_empty() && is_it(&name))
    }

    fn known_as(&self, qualifier: &str) -> impl Iterator<Item = &Relation> {
        self.relations.iter().filter(move |relation| {
            relation.alias.as_ref().or(relation.name.last()).is_some_and(|name| name == qualifier)
        })
    }

    fn is_relation(&self, qualifier: &str) -> bool {
        self.known_as(qualifier).next().is_some()
    }

    fn is_only_of_another(&self, qualifier: &str, table: &TableName) -> bool {
        self.is_relation(qualifier) && !self.known_as(qualifier).any(|relation| self.may_be(relation, table))
    }
}

impl Visitor for Usage {
    type Break = ();

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, .. } = factor {
            let name = lower(name.0.iter().filter_map(|part| part.as_ident()).map(|ident| &ident.value));
            // `orders AS o (a, b)` takes columns by their position.
            self.takes_all |= alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
            self.relations.push(Relation { name, alias: alias.as_ref().map(|alias| alias.name.value.to_lowercase()) });
        }
        // `j.*` may then take the columns of any table in the join.
        self.takes_all |= matches!(factor, TableFactor::NestedJoin { alias: Some(_), .. });
        ControlFlow::Continue(())
    }
}

fn lower<'a>(names: impl IntoIterator<Item = &'a String>) -> Dotted {
    names.into_iter().map(|name| name.to_lowercase()).collect()
}

fn is(token: &Token, keyword: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
}

/// Whether `name` leads to another field of a struct than `path` does.
fn is_sibling(name: &[String], path: &[String]) -> bool {
    // A query does not spell these steps.
    let in_structs = path.iter().take_while(|step| !["element", "key", "value"].contains(&step.as_str()));
    name.iter().take_while(|step| *step != STAR).zip(in_structs).any(|(named, wanted)| named != wanted)
}

fn names(tokens: &[Token]) -> Vec<Dotted> {
    let mut names: Vec<Dotted> = vec![];
    let before = |index: usize, distance: usize| index.checked_sub(distance).map(|index| &tokens[index]);
    for (index, token) in tokens.iter().enumerate() {
        let name = match token {
            Token::Word(word) => word.value.to_lowercase(),
            Token::DoubleQuotedString(text) => text.to_lowercase(),
            Token::Mul if is_wildcard(before(index, 2), before(index, 1), tokens.get(index + 1)) => STAR.into(),
            _ => continue,
        };
        match (names.last_mut(), before(index, 2), before(index, 1)) {
            (Some(outer), Some(Token::Word(_)), Some(Token::Period)) => outer.push(name),
            _ => names.push(vec![name]),
        }
    }
    names
}

/// Whether a `*` between these tokens is neither a product nor `count(*)`.
fn is_wildcard(second_last: Option<&Token>, last: Option<&Token>, next: Option<&Token>) -> bool {
    match last {
        Some(Token::LParen) => !second_last.is_some_and(|function| is(function, "count")),
        Some(Token::Comma | Token::Period) => true,
        Some(last) if ["select", "distinct", "all"].iter().any(|keyword| is(last, keyword)) => true,
        _ => next.is_none_or(|next| is(next, "from") || *next == Token::Comma),
    }
}
