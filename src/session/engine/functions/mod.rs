//! The SQL functions. They need no parser hook, so they work in any DataFusion host.

mod history;
mod residue;
mod table;
mod table_history;
mod version;

use std::sync::Arc;

use datafusion::prelude::SessionContext;

use self::table::{Function, TableFunction};
use self::version::TableVersion;
use super::catalogs::Catalogs;
use super::policy::Policy;

pub(super) fn register(context: &SessionContext, catalogs: &Catalogs, policy: &Policy) {
    register_table_function(context, catalogs, policy, Function::ExplainMigration);
    register_table_function(context, catalogs, policy, Function::ConversionReport);
    register_table_function(context, catalogs, policy, Function::SchemaHistory);
    register_table_function(context, catalogs, policy, Function::TableHistory);
    register_table_function(context, catalogs, policy, Function::ColumnResidue);
    context.register_udf(TableVersion::new(catalogs.clone()).into());
}

pub(super) fn register_evolve_table(context: &SessionContext, catalogs: &Catalogs, policy: &Policy) {
    register_table_function(context, catalogs, policy, Function::EvolveTable);
}

fn register_table_function(context: &SessionContext, catalogs: &Catalogs, policy: &Policy, kind: Function) {
    context.register_udtf(kind.name(), Arc::new(TableFunction::new(kind, context, catalogs.clone(), policy.clone())));
}
