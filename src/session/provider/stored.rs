//! What a table and its metadata tables have in common.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::TableSource;

use super::metadata_tables::MetadataTable;
use super::table::IcebergTable;
use crate::error::Result;

/// A provider whose rows come from an Iceberg table.
pub(super) struct StoredSource(Arc<dyn TableProvider>);

impl StoredSource {
    pub fn of(source: &Arc<dyn TableSource>) -> Option<Self> {
        let provider = source_as_provider(source).ok()?;
        (provider.is::<IcebergTable>() || provider.is::<MetadataTable>()).then_some(Self(provider))
    }

    pub fn table(&self) -> &IcebergTable {
        let described = self.0.downcast_ref::<MetadataTable>().map(|metadata| &metadata.of);
        described.or(self.0.downcast_ref()).expect("it is one of the two")
    }

    /// The same kind of provider, on another state of the table.
    pub fn on(&self, table: IcebergTable) -> Result<Arc<dyn TableProvider>> {
        Ok(match self.0.downcast_ref::<MetadataTable>() {
            Some(metadata) => Arc::new(MetadataTable::new(table, metadata.kind)?),
            None => Arc::new(table),
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
