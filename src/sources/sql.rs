//! SQL files with a `CREATE TABLE`, and types spelled in SQL.

use itertools::Itertools;

use super::Context;
use super::ddl::{self, Dialect};
use crate::error::{Error, Result};
use crate::evolve::model::{Name, Target, Type};
use crate::evolve::syntax::{ParseOptions, Statement};

/// The script's chosen table, with its clauses. Nothing in the script runs.
pub(super) fn parse(script: &str, context: &Context) -> Result<Target> {
    let dialect = match Dialect::of(script) {
        None => return ours(script, context),
        Some((dialect, true)) => return ddl::parse(script, dialect, &context.choice),
        Some((dialect, false)) => dialect,
    };
    ours(script, context).or_else(|our_error| {
        ddl::parse(script, dialect, &context.choice).map_err(|error| {
            // Where nothing tells whose SQL it is, the reading that came further knows better.
            if dialect == Dialect::Other && place(&our_error) >= place(&error) { our_error } else { error }
        })
    })
}

fn place(error: &Error) -> (u64, u64) {
    if let Error::Syntax { line, column, .. } = error { (*line, *column) } else { (u64::MAX, 0) }
}

fn ours(script: &str, context: &Context) -> Result<Target> {
    let options = ParseOptions { normalize: context.normalize, ..ParseOptions::default() };
    let statements = Statement::split(script)?;
    // Other statements may be in any engine's dialect, so they are not parsed.
    let tables = statements.iter().filter_map(|statement| Some((statement.created_table(&options)?, statement)));
    let names = |(name, _): &(Vec<Name>, _)| {
        name.last()
            .map(|last| last.as_str().to_owned())
            .into_iter()
            .chain([name.iter().map(Name::as_str).join(".")])
            .collect()
    };
    let (_, statement) = context.choice.pick(tables.collect(), "CREATE TABLE with a column list", names)?;
    // The file may describe another table, and two tables must never share a folder.
    Ok(with_required_key(Target { location: None, ..statement.created_target(&options)? }))
}

/// Makes the key's columns `NOT NULL`, as a primary key does in other databases.
pub(super) fn with_required_key(mut target: Target) -> Target {
    for column in &mut target.columns {
        column.required |= target.key.iter().flatten().any(|path| path.folded() == [column.name.to_lowercase()]);
    }
    target
}

/// The type that `text` spells, if it is one type.
pub(super) fn data_type(text: &str) -> Option<Type> {
    let columns = Target::parse(&format!("c {text}")).ok()?.columns;
    Some(columns.into_iter().exactly_one().ok()?.ty)
}
