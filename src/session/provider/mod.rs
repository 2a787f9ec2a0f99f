//! What DataFusion sees of a catalog: its schemas, tables and metadata tables.

mod catalog;
mod files_table;
mod history_tables;
mod hosted;
mod metadata_tables;
mod namespace_map;
mod stored;
mod table;
mod travel;
mod views;

pub(crate) use catalog::{IcebergCatalogProvider, wait};
pub(crate) use namespace_map::NamespaceMap;
pub(crate) use table::IcebergTable;
pub(crate) use travel::TimeTravel;
pub(crate) use views::{keep, refresh};
