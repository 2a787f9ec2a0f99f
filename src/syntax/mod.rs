//! Parses our statements, and renders steps and definitions as SQL.

mod ast;

pub(crate) use ast::*;
