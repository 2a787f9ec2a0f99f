//! A table as DataFusion sees it, and `INSERT`.

mod adapter;
mod append;
mod data_files;
mod layout;
mod manifest;
mod metrics;
mod nested;
mod provider;
mod sink;
mod stored_schema;

pub(crate) use nested::match_nested_fields;
pub(crate) use provider::{IcebergTable, table_provider};
