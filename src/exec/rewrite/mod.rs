//! From data files to data files: a plan's rewrite, and its trial.

mod assigner;
mod attempt;
mod branches;
mod checkpoints;
mod compiled;
mod copy;
mod decode;
mod fields;
mod input;
mod job;
mod keys;
mod late;
mod pass;
mod patch;
mod relayout;
mod report;
mod rewriter;
mod row_lineage;
mod setup;
mod shown;
mod stand_ins;
mod task;
mod union;
mod unwritten;

#[cfg(feature = "cluster")]
pub(crate) use job::RewriteJob;
pub(crate) use late::owed_by_branch;
#[cfg(feature = "cluster")]
pub(crate) use relayout::RelayoutJob;
pub(crate) use report::{conversion_report, report_schema};
pub(crate) use rewriter::Rewriter;
pub(crate) use unwritten::scan_unwritten;
