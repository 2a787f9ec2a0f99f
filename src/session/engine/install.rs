//! What a session adds to its context, so that the context's own `sql()` has it too.

use datafusion::prelude::SessionContext;

use super::catalogs::Catalogs;
use super::policy::Policy;
use super::{functions, stores};
use crate::exec::values::rebuilt;
use crate::session::rules;

pub(super) fn install(context: &SessionContext, catalogs: &Catalogs, policy: &Policy) {
    let runtime = stores::runtime(context, catalogs);
    let before = context.state_ref().read().clone();
    let state =
        rebuilt(&before, |builder| rules::install(builder, &before, catalogs.has_overlays).with_runtime_env(runtime));
    *context.state_ref().write() = state;
    functions::register(context, catalogs, policy);
}
