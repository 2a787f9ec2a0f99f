//! Notes for the steps of a plan that only its target can give.

use itertools::Itertools;

use crate::evolve::model::{Column, Expression, Fit, Path, PlannedStep, Status, Step, Target};

/// Adds to the notes of `steps` why the source led to them.
pub(crate) fn annotate(target: &Target, steps: &mut [PlannedStep]) {
    let has_remarks = target.columns.iter().flat_map(Column::walk).any(|field| field.unstated().remark.is_some());
    for planned in steps {
        let remarks = match &planned.step {
            Step::SetNullability { required: false, .. } if target.fit != Fit::Exact => {
                vec!["The source allows nulls here. To keep NOT NULL, use ADD ONLY.".to_owned()]
            }
            Step::ChangeType { path, to }
                if planned.status == Status::Blocked
                    && let Some(using) = using_of(target, path) =>
            {
                planned.note = Some(format!(
                    "Its USING {using} has run already, and would change the values again. Write one that converts them as they are now, such as USING CAST({path} AS {to})."
                ));
                continue;
            }
            Step::CreateTable(_) if has_remarks => target.columns.iter().flat_map(remarks).collect(),
            Step::AddColumn { parent, column, .. } if has_remarks => {
                find(&target.columns, &parent.child(&column.name)).into_iter().flat_map(remarks).collect()
            }
            _ => continue,
        };
        if !remarks.is_empty() {
            planned.note = Some(planned.note.take().into_iter().chain(remarks).join(" "));
        }
    }
}

fn remarks(column: &Column) -> impl Iterator<Item = String> {
    column.walk().filter_map(|field| field.unstated().remark.clone())
}

fn find<'a>(columns: &'a [Column], path: &Path) -> Option<&'a Column> {
    let mut siblings = columns;
    let mut found = None;
    for name in path.folded() {
        found = siblings.iter().find(|column| column.name.to_lowercase() == name);
        siblings = found?.ty.children();
    }
    found
}

fn using_of<'a>(target: &'a Target, path: &Path) -> Option<&'a Expression> {
    target.using.iter().find(|(its, _)| its.folded() == path.folded()).map(|(_, using)| using)
}
