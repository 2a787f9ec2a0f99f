//! `conversion_report`: a change is planned, and its `USING`s are run without writing.

use datafusion::arrow::array::RecordBatch;
use futures::stream::{self, BoxStream, StreamExt};

use super::target::ResolvedTarget;
use super::{ChangePlanner, Job, Mode};
use crate::error::{Error, Result};
use crate::evolve::model::Status;
use crate::evolve::plan::Planned;
use crate::evolve::syntax::Change;
use crate::exec::rewrite::conversion_report;
use crate::session::engine::context::StatementContext;

/// A change that has no `USING` to run has no rows. One that is blocked whatever the values are is an error.
pub(in crate::session::engine) async fn report(
    cx: &StatementContext<'_>,
    change: &Change,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let job = Job::new(cx, change, Mode::Preview)?;
    let base = job.table.load().await?;
    let (true, Some(base)) = (job.is_due(cx, base.as_ref()).await?, base) else { return Ok(stream::empty().boxed()) };
    let target = ResolvedTarget::read(cx, &job).await?;
    let Planned { steps, after, rewrite, .. } = ChangePlanner::new(cx, &job).plan_untried(&target, &base).await?;
    if steps.iter().any(|step| step.status == Status::Blocked) {
        return Err(Error::Blocked(job.table.plan(Some(base.metadata.version()), steps).into()));
    }
    match rewrite {
        Some(rewrite) => conversion_report(&base, &after, &rewrite, &cx.state, &cx.session.progress).await,
        None => Ok(stream::empty().boxed()),
    }
}
