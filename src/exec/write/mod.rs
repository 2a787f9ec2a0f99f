//! From rows to data files, and `INSERT`.

mod append;
mod deletes;
mod encoder;
mod encoding;
mod exec;
mod keys;
mod layout;
mod once;
mod parquet;
mod pieces;
mod plan;
mod properties;
mod rolling;
mod shares;
mod sink;
mod sort;
mod sort_pool;
mod stored_schema;

pub(crate) use append::Append;
pub(crate) use deletes::write_deletes;
pub(crate) use encoder::RowGroupEncoder;
pub(crate) use layout::Layout;
pub(crate) use once::{plan_of, table_of};
pub(crate) use parquet::ParquetWriter;
pub(crate) use plan::WritePlan;
pub(crate) use properties::WriteProperties;
pub(crate) use rolling::RollingWriter;
pub(crate) use sink::plan_insert;
pub(crate) use sort::{Batches, Sort, sort_memory};
pub(crate) use stored_schema::storable;
