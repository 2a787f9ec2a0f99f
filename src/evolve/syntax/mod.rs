//! Parses our statements, and renders steps and definitions as SQL.

mod ast;
mod checksum;
mod clauses;
mod columns;
mod command;
mod cursor;
mod depth;
mod done;
mod expression;
mod foreign;
mod fragments;
mod hints;
mod lexer;
mod load;
pub(crate) mod render;
mod script;
mod secrets;
mod spark;
mod spark_text;
mod statement;
mod steps;
mod terms;
mod travel;
mod types;
mod unsupported;
mod visit;

pub(crate) use ast::*;
pub(crate) use checksum::checksum;
pub(crate) use done::Done;
pub(crate) use fragments::{changed_table, column_path, sort_term, table_name, unquote};
pub(crate) use script::{Direction, Script};
#[cfg(feature = "cli")]
pub(crate) use secrets::may_hold_secret;
pub(crate) use statement::ParseOptions;
pub use statement::Statement;
pub(crate) use visit::visit_mut;

pub(crate) use statement::VIEWS;
