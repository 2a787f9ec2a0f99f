//! What a session adds to its context, so that the context's own `sql()` has it too.

use datafusion::execution::{FunctionRegistry, SessionStateBuilder};
use datafusion::prelude::SessionContext;

use super::catalogs::Catalogs;
use super::policy::Policy;
use super::{functions, stores};
use crate::session::rules;

pub(super) fn install(context: &SessionContext, catalogs: &Catalogs, policy: &Policy) {
    let runtime = stores::runtime(context, catalogs);
    let before = context.state_ref().read().clone();
    let builder = SessionStateBuilder::from(before.clone()).with_session_id(context.session_id());
    let mut state = rules::install(builder, &before, catalogs.has_overlays).with_runtime_env(runtime).build();
    // The builder registers functions in any order, so an alias may have displaced a host's function of that name.
    for (name, function) in before.scalar_functions() {
        if function.name() == name && state.udf(name).is_ok_and(|now| now.name() != name) {
            drop(state.register_udf(function.clone()));
        }
    }
    *context.state_ref().write() = state;
    functions::register(context, catalogs, policy);
}
