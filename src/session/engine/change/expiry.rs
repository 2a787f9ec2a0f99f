//! A statement's expiry: chosen with its plan, stored before its commit, and carried out afterwards.

use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Event, ExpirySpec, Facts, Lineage, SWEEP, Step};
use crate::evolve::plan::{Consent, plan};
use crate::exec::expiry::{Expiration, ExpiryRequest};
use crate::session::engine::context::StatementContext;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::Table;

pub(super) async fn choose(
    cx: &StatementContext<'_>,
    table: &Table,
    spec: &ExpirySpec,
    dropped_refs: &[String],
) -> Result<Expiration> {
    let definition = table.metadata.definition();
    let mut catch_up = None;
    // In a dry run, an earlier rewrite has caught up.
    if Lineage::is_in(&definition.properties) && table.dry_run_since.is_none() {
        let steps = [Step::CatchUp { using: vec![] }];
        catch_up = plan(definition, &steps, &Consent::to_everything(), &Facts::of_empty_table())?.rewrite;
    }
    ExpiryRequest { table, spec, dropped_refs, catch_up, session: &cx.state, progress: &cx.session.progress }
        .choose()
        .await
}

/// Notes in the table's properties what later statements must know of the expiry.
pub(super) fn record(expiration: &Expiration, spec: &ExpirySpec, after: &mut Definition) -> Result<()> {
    if expiration.deletion.sweeps() {
        after.properties.insert(SWEEP.into(), uuid::Uuid::new_v4().simple().to_string());
    }
    // Once the last file is gone, only this lets `column_residue` tell the column from a typing error.
    let known = after.known_field_ids()?;
    let strays: Vec<_> = expiration.report.strays.field_ids.iter().copied().filter(|id| !known.contains(id)).collect();
    let mut lineage = Lineage::of(after)?;
    if let Some(erasure) =
        spec.erasure.as_ref().filter(|erasure| strays.iter().any(|id| !erasure.field_ids.contains(id)))
    {
        lineage.push(Some(after.history.point), None, Event::Purge { name: erasure.name().into(), field_ids: strays });
        lineage.store(&mut after.properties, after.history.table_uuid.as_deref());
    }
    Ok(())
}

/// Deletes the files, once the expiry of `base` has been committed.
pub(super) async fn finish(
    cx: &StatementContext<'_>,
    table: &ResolvedTable,
    base: &Table,
    expiration: &Expiration,
) -> Result<()> {
    let delete = async {
        let now = table.require().await?;
        let snapshots = now.metadata.snapshots()?;
        if !base.is_same_table(&now) || expiration.removal.snapshot_ids.iter().any(|id| snapshots.contains_key(id)) {
            return Err(Error::Conflict("The catalog does not show the table without the expired snapshots.".into()));
        }
        expiration.deletion.run(&now, &cx.session.progress).await
    };
    cx.cancellation.unless_requested(delete).await.map_err(|error| {
        Error::Unfinished(format!(
            "The expiry of {} is committed, but not all its files are deleted. Run EXPIRE SNAPSHOTS again to finish. {error}",
            table.title
        ))
    })
}
