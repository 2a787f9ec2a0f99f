//! Iceberg: a table's files, its metadata, the catalogs that find it, and the commit.

pub(crate) mod catalog;
pub(crate) mod format;
pub(crate) mod io;
pub(crate) mod metadata;
pub(crate) mod transaction;
