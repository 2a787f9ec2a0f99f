//! The scalar function `table_version`.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result as DataFusionResult;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};
use futures::future::try_join_all;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::evolve::syntax::table_name;
use crate::session::engine::catalogs::Catalogs;
use crate::session::provider::wait;

#[derive(Debug)]
pub(super) struct TableVersion {
    catalogs: Catalogs,
    signature: Signature,
}

impl TableVersion {
    pub fn new(catalogs: Catalogs) -> Self {
        // Volatile, or a view or prepared statement would keep its first answer.
        Self { catalogs, signature: Signature::exact(vec![DataType::Utf8], Volatility::Volatile) }
    }

    async fn version<'a>(&self, table: &'a str, settings: &ConfigOptions) -> Result<(&'a str, String)> {
        let resolved = self.catalogs.find(&table_name(table)?, settings, |_| false);
        let resolved = resolved
            .ok_or_else(|| Error::NotFound(format!("{table} is not an Iceberg table. SHOW TABLES lists them.")))?;
        Ok((table, resolved.require().await?.metadata.version()))
    }
}

impl ScalarUDFImpl for TableVersion {
    fn name(&self) -> &str {
        "table_version"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let tables = call.args[0].to_array(call.number_rows)?;
        let tables = tables.as_string::<i32>();
        let loads = tables.iter().flatten().unique().map(|table| self.version(table, &call.config_options));
        let versions: HashMap<_, _> = wait(try_join_all(loads))?.into_iter().collect();
        Ok(ColumnarValue::Array(Arc::new(tables.iter().map(|table| versions.get(table?)).collect::<StringArray>())))
    }
}

/// Two sessions' functions differ, as their catalogs do.
impl PartialEq for TableVersion {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for TableVersion {}

impl Hash for TableVersion {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
