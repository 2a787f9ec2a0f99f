//! Runs whole files on a dry copy of the session.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList};
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::operations::is_as_stated;
use crate::error::{Result, invalid};
use crate::evolve::model::Step;
use crate::evolve::syntax::{Browse, Change, ColumnSource, Command, Done, IfPresent, Request, Statement, TypedName};
use crate::session::engine::Session;
use crate::session::engine::context::{Environment, StatementContext};
use crate::session::engine::dispatch::dispatch;
use crate::session::engine::policy::Policy;
use crate::session::engine::quoted_files;
use crate::workflow::changeset::{Changeset, Claim, Effect, SqlFile, TableIdentifier};

pub(super) fn run<'a>(session: &'a Session, files: &'a [SqlFile], policy: Policy) -> BoxFuture<'a, Result<Changeset>> {
    Box::pin(async move {
        let dry = Session(Environment { policy, ..fork(&session.0) });
        dry.prefetch(&files.iter().flat_map(|file| &file.statements).cloned().collect_vec()).await;
        let mut dry_run = DryRun { run: dry.changeset(), changed: HashSet::new(), finished: vec![] };
        for file in files {
            file.check_catalog(&dry_run.run.names.own_catalog)?;
        }
        let statements =
            files.iter().flat_map(|file| file.statements.iter().map(move |each| (file, each))).collect_vec();
        for (file, statement) in statements {
            let Err(error) = dry_run.add(&dry.0.begin(), statement).await else { continue };
            let error = file.locate(statement.line(), statement.explain(error));
            if dry_run.run.can_run() {
                return Err(error);
            }
            // A statement that builds on a blocked one fails too, which must not hide the cause.
            dry_run.run.notices.push(format!("The statements after a blocked one are not all planned. {error}"));
            break;
        }
        let DryRun { mut run, finished, .. } = dry_run;
        if !finished.is_empty() {
            run.notices.push(format!("Done by an earlier run: {}.", finished.iter().unique().join(", ")));
        }
        Ok(run)
    })
}

/// The session with an overlay on each catalog, and settings of its own.
fn fork(real: &Environment) -> Environment {
    let context = SessionContext::new_with_state(real.context.state());
    let catalogs = real.catalogs.overlaid();
    let known = context.state_ref().read().catalog_list().clone();
    let list = MemoryCatalogProviderList::new();
    for name in known.catalog_names() {
        let provider = catalogs.get(&name).map_or_else(|_| known.catalog(&name), |ours| Some(ours));
        provider.and_then(|provider| list.register_catalog(name, provider));
    }
    let mut list: Arc<dyn CatalogProviderList> = Arc::new(list);
    // So that `SCHEMA OF (SELECT .. FROM 'file')` works if it does in the real one.
    if quoted_files::are_enabled(&known) {
        list = quoted_files::added_to(list, &context, &catalogs);
    }
    context.register_catalog_list(list);
    // Nothing that it does needs a permission. Applying it does.
    Environment { context, catalogs, options: Default::default(), ..real.clone() }
}

struct DryRun {
    run: Changeset,
    /// The tables that this run has changed, whose versions so say nothing of an earlier run.
    changed: HashSet<TableIdentifier>,
    /// The tables of the statements that an earlier run has done.
    finished: Vec<String>,
}

impl DryRun {
    async fn add(&mut self, cx: &StatementContext<'_>, statement: &Statement) -> Result<()> {
        statement.refuse_view()?;
        let mut command = cx.parse(statement)?;
        if let Command::CreateSchema { if_not_exists, .. } = &mut command {
            // An earlier run may have come that far.
            *if_not_exists = true;
        }
        let table = match &command {
            Command::Change(Change { request: Request::Target { source: ColumnSource::Rows(_), .. }, .. }) => {
                invalid!(
                    "Only changes to definitions can be applied together. For the query's columns alone, write SCHEMA OF (query)."
                )
            }
            Command::Change(Change { table, .. }) | Command::DropTable { table, .. } => {
                Some(cx.resolver().table(table)?)
            }
            Command::CreateSchema { .. } | Command::DropSchema { .. } | Command::Browse(Browse::Use(_)) => None,
            _ => invalid!(
                "Only changes to definitions can be applied together: CREATE, ALTER or DROP of an Iceberg table or a \
                 schema, without PURGE, and USE. Run this statement by itself."
            ),
        };
        let steps = match &command {
            Command::Change(Change { request: Request::Steps(steps), .. }) => &steps[..],
            _ => &[],
        };
        let done = statement.done().map(|Done { tables, versions }| (tables, Claim::new(versions, steps)));
        if let Some(table) = table.clone().filter(|table| !self.changed.contains(&table.identifier())) {
            let is_done = match (&command, &done) {
                (_, Some((tables, claim))) => holds(cx, tables, claim).await?,
                (
                    Command::Change(Change {
                        request: Request::Target { source: ColumnSource::ColumnList, target },
                        if_present: IfPresent::Fail,
                        ..
                    }),
                    _,
                ) => table.load().await?.is_some_and(|found| is_as_stated(&found, target)),
                _ => false,
            };
            if is_done {
                self.run.effects.push(Effect::Stated(table.identifier()));
                self.finished.push(table.title);
                // A kill may have come between its commit and its deletes.
                let expiry = steps.iter().find(|step| matches!(step, Step::ExpireSnapshots(_)));
                if let (Some(expiry), Command::Change(change)) = (expiry, &command) {
                    let again = Change::new(change.table.clone(), Request::Steps(vec![expiry.clone()]));
                    self.run
                        .record(&dispatch(cx, Command::Change(Change { allow: change.allow.clone(), ..again })).await?);
                }
                return Ok(());
            }
        }
        let outcome = dispatch(cx, command).await?;
        self.changed.extend(outcome.effects.iter().filter_map(|effect| match effect {
            Effect::Evolve(evolution) => Some(evolution.table.clone()),
            _ => None,
        }));
        self.run.record(&outcome);
        self.run.effects.extend(table.zip(done).map(|(table, (_, claim))| Effect::Claim(table.identifier(), claim)));
        Ok(())
    }
}

async fn holds(cx: &StatementContext<'_>, tables: &[TypedName], claim: &Claim) -> Result<bool> {
    for table in tables {
        if cx.resolver().table(table)?.load().await?.is_some_and(|found| claim.holds_for(&found.metadata)) {
            return Ok(true);
        }
    }
    Ok(false)
}
