//! Works out the steps from a table's definition to a target.

mod changes;
mod columns;
mod fit;
mod layout;
mod matching;
mod notes;
mod order;
mod printed;
mod properties;
mod using;
mod versions;

use std::borrow::Cow;

pub(crate) use changes::{Difference, differences};
pub(crate) use notes::annotate;
pub(crate) use versions::definition_differences;

use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Plan, Step, Target, check_size};
use crate::evolve::plan::{Planned, plan_creation, reshape};

/// The format of a new table, unless its target says otherwise.
const DEFAULT_FORMAT: u8 = 2;

/// The steps that take `current` to `target`, in the order they run; none if there is no difference.
///
/// It needs no session and does no I/O. It does not judge the steps: [`Definition::plan`] does.
///
/// ```
/// use datafusion_evolve::{Column, Definition, Target, Type, diff};
///
/// let current = Definition::create(&Target::new([Column::new("qty", Type::Int)]))?;
/// let target = Target::new([Column::new("quantity", Type::Long).renamed_from("qty")]);
/// let ops: Vec<_> = diff(&current, &target)?.iter().map(|step| step.op()).collect();
/// assert_eq!(ops, ["rename_column", "type_change"]);
/// # Ok::<(), datafusion_evolve::Error>(())
/// ```
pub fn diff(current: &Definition, target: &Target) -> Result<Vec<Step>> {
    steps(current, target, false)
}

/// Plans the creation of a table.
pub(crate) fn creation(target: &Target) -> Result<Planned> {
    fit::check_are_typed(&target.columns)?;
    let blank = Definition::blank(properties::wanted_format(target)?.unwrap_or(DEFAULT_FORMAT));
    plan_creation(&blank, &steps(&blank, target, true)?, target)
}

impl Definition {
    /// The definition of a new table. Rename hints are ignored, as there is nothing to rename.
    pub fn create(target: &Target) -> Result<Self> {
        let Planned { steps, after, .. } = creation(target)?;
        let plan = Plan::unnamed(steps);
        if plan.can_run() { Ok(after.stored()) } else { Err(Error::Blocked(Box::new(plan))) }
    }
}

fn steps(current: &Definition, target: &Target, table_is_new: bool) -> Result<Vec<Step>> {
    check_size(&target.columns)?;
    if target.add_only && !table_is_new {
        return columns::diff(current, target, current.format_version, false);
    }
    let format = properties::wanted_format(target)?.unwrap_or(current.format_version);
    let columns = columns::diff(current, target, format.max(current.format_version), table_is_new)?;

    // The other parts name columns as the column steps leave them.
    let names_columns = layout::names_columns(target) || properties::names_columns(current);
    let (reshaped, successors) = if names_columns && !columns.is_empty() {
        reshape(current, &columns).map(|(reshaped, successors)| (Cow::Owned(reshaped), successors))?
    } else {
        (Cow::Borrowed(current), Default::default())
    };
    let target = &*printed::complete(&reshaped, target);
    let partitioning = layout::partitioning(current, &reshaped.schema, &successors, target)?;

    let mut steps = Vec::with_capacity(columns.len());
    if format != current.format_version {
        steps.push(Step::UpgradeFormat(format));
    }
    steps.extend(partitioning.removals);
    steps.extend(columns);
    steps.extend(layout::key(&reshaped.schema, target)?);
    steps.extend(partitioning.renames);
    steps.extend(partitioning.additions);
    steps.extend(layout::sort_order(&reshaped, target)?);
    steps.extend(properties::diff(&reshaped.properties, target));
    if target.rewrites_data && steps.iter().any(Step::changes_layout) && !table_is_new {
        steps.push(Step::RewriteData { filter: None });
    }
    Ok(steps)
}
