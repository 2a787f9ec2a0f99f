//! What a session adds to its context, so that the context's own `sql()` has it too.

use datafusion::prelude::SessionContext;

use super::catalogs::Catalogs;
use super::policy::Policy;
use super::{functions, quoted_files, stores};
use crate::exec::values::rebuilt;
use crate::session::rules;

pub(super) fn install(context: &SessionContext, catalogs: &Catalogs, policy: &Policy) {
    let runtime = stores::runtime(context, catalogs);
    let before = context.state_ref().read().clone();
    let mut state =
        rebuilt(&before, |builder| rules::install(builder, &before, catalogs.has_overlays).with_runtime_env(runtime));
    // In DataFusion's default of nanoseconds, Spark's old timestamps wrap around outside the years 1677 to 2262.
    state.config_mut().options_mut().execution.parquet.coerce_int96.get_or_insert_with(|| "us".into());
    *context.state_ref().write() = state;
    if quoted_files::are_enabled(before.catalog_list()) {
        context.register_catalog_list(quoted_files::added_to(before.catalog_list().clone(), context, catalogs));
    }
    functions::register(context, catalogs, policy);
}
