//! What the lineage owes to the files of late writers.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::draft::Draft;
use super::row::Row;
use crate::error::{Error, Result, suggestion};
use crate::evolve::model::{
    Assignment, BoundUsing, Column, Definition, Event, Expression, Facts, Hazard, Name, Path, Record, RewriteSpec,
    RewriteStats, Rows, Schema, Step,
};

impl Draft<'_> {
    /// Plans `CATCH UP`. `using` replaces the stored expressions of those columns.
    pub(super) fn catch_up(&mut self, using: &[(Path, Expression)]) -> Result<Row> {
        for (path, using) in using.iter().filter(|_| !self.facts.is_probing) {
            let id = self.tree.field(self.column_at(path)?).id;
            let family = self.lineage.family(id);
            let failed = family.iter().copied().filter(|id| self.facts.failed_fields.contains(id)).collect_vec();
            // A column that was converted twice has two expressions, and it is the failing one that needs mending.
            for id in if failed.is_empty() { vec![id] } else { failed } {
                let mut stored = self.lineage.records.iter_mut().rev().filter_map(Record::for_late_files_mut);
                let Some(bound) = stored.find(|bound| bound.field.id == id) else {
                    let stored = self.lineage.records.iter().filter_map(Record::for_late_files);
                    let advice = suggestion(&path.dotted(), stored.map(|bound| bound.field.name.as_str()));
                    return Err(Error::NotFound(format!("The table remembers no USING for {path}.{advice}")));
                };
                bound.expression = using.clone();
            }
        }
        Ok(Row::new(Step::CatchUp { using: using.to_vec() }).undone_by([]))
    }

    /// Adds to the rewrite all that the lineage may owe a file, and the plan's `catch_up` if it has none.
    pub(super) fn plan_catch_ups(&mut self, rewrite: &mut RewriteSpec) {
        let mut lineage = self.lineage.clone();
        rewrite.first_own_record = lineage.records.len();
        let mut own_steps = vec![];
        for (step, row) in self.rows.iter().enumerate().filter(|(_, row)| row.rewrites()) {
            for event in self.restore_events(row) {
                lineage.push(None, None, event);
                own_steps.push(self.fill_of(row).unwrap_or(step));
            }
        }

        let typed = self.rows.iter().position(|row| matches!(row.planned.step, Step::CatchUp { .. }));
        // Any rewrite catches up, so in a dry run the first has.
        let step = self.facts.dry_run_since.is_none().then(|| typed.unwrap_or(self.rows.len()));
        let mut wanted: HashSet<i32> = rewrite.assignments.iter().flat_map(|own| own.bound.inputs()).collect();
        let mut columns = vec![];
        let families = self.lineage.families();
        for (place, record) in lineage.records.iter().enumerate().rev() {
            let is_wanted =
                |bound: &BoundUsing| self.tree.by_id(bound.field.id).is_some() || wanted.contains(&bound.field.id);
            let own_step = place.checked_sub(rewrite.first_own_record).map(|own| own_steps[own]);
            let assignment = match (&record.event, record.for_late_files()) {
                (Event::Fill { bound }, _) if self.is_from_dry_run(record) && is_wanted(bound) => {
                    Assignment { step: None, rows: Rows::WithoutValue, bound: bound.clone() }
                }
                (_, Some(bound)) if is_wanted(bound) => {
                    Assignment { step: own_step.or(step), rows: Rows::Late(place), bound: bound.clone() }
                }
                _ => continue,
            };
            if own_step.is_none()
                && let Some((bound, namesakes)) = self.reading_namesakes(record, &families)
            {
                wanted.extend(bound.inputs());
                rewrite.catch_ups.push(Assignment { step, rows: Rows::WithoutValueBeside(namesakes), bound });
            }
            if own_step.is_none()
                && let Some(node) = self.tree.by_id(assignment.bound.field.id)
            {
                columns.push(self.tree.path(node));
            }
            wanted.extend(assignment.bound.inputs());
            rewrite.catch_ups.push(assignment);
        }
        rewrite.catch_ups.reverse();
        rewrite.lineage = lineage;
        rewrite.checks.extend(self.replaced_expressions());

        let is_owed = |assignment: &Assignment| step.is_some() && assignment.step == step;
        if let Some(step) = step.filter(|_| rewrite.catch_ups.iter().any(is_owed)) {
            if typed.is_none() {
                self.rows.push(Row::new(Step::CatchUp { using: vec![] }).undone_by([]));
            }
            let converted =
                self.rows.iter().filter_map(|row| self.before.schema.path(self.tree.field(row.replaced?).id));
            self.rows[step].columns = columns.into_iter().rev().chain(converted.collect_vec()).unique().collect();
            rewrite.catch_up_step = Some(step);
            self.name_namesakes(step, rewrite);
        }
    }

    /// Makes a `catch_up` ask consent for each column that loses or rounds values, so that one's covers no other.
    pub(super) fn name_concerned_columns(&mut self, stats: &RewriteStats) {
        for (step, stats) in &stats.steps {
            let Some(row) = self.rows.get(*step).filter(|row| matches!(row.planned.step, Step::CatchUp { .. })) else {
                continue;
            };
            let column = |id: &i32| {
                let paths =
                    self.lineage.family(*id).into_iter().flat_map(|id| {
                        [self.tree.by_id(id).map(|node| self.tree.path(node)), self.before.schema.path(id)]
                    });
                paths.flatten().find(|path| row.columns.contains(path))
            };
            let columns = |ids: &BTreeSet<i32>| ids.iter().map(column).collect::<Option<Vec<_>>>();
            // Where it is not known which column is concerned, all may be.
            let losing = columns(&stats.losing_fields).filter(|_| stats.unplaced == 0);
            let concerned = [(Hazard::LosesValues, losing), (Hazard::RoundsValues, columns(&stats.rounding_fields))];
            let concerned = concerned.into_iter().flat_map(|(hazard, columns)| {
                columns.unwrap_or_else(|| row.columns.clone()).into_iter().map(move |path| (hazard, path))
            });
            self.rows[*step].concerned = concerned.unique().collect();
        }
    }

    /// Whether the record's values are in no file, since an earlier statement of a dry run made it.
    fn is_from_dry_run(&self, record: &Record) -> bool {
        self.facts.dry_run_since.is_some_and(|first| record.number >= first)
    }

    /// Whether an earlier statement of a dry run would have given the field values.
    pub(super) fn is_unwritten(&self, field_id: i32) -> bool {
        let mut unwritten = self.lineage.records.iter().filter(|record| self.is_from_dry_run(record));
        unwritten.any(|record| match (&record.event, record.for_late_files()) {
            (Event::Fill { bound }, _) | (_, Some(bound)) => bound.field.walk().any(|field| field.id == field_id),
            _ => false,
        })
    }

    /// The stored `USING`s that the plan's `CATCH UP` has replaced.
    fn replaced_expressions(&self) -> Vec<BoundUsing> {
        let given = self.rows.iter().flat_map(|row| match &row.planned.step {
            Step::CatchUp { using } => &using[..],
            _ => &[],
        });
        let given = given.map(|(_, using)| using).collect_vec();
        let stored = self.lineage.records.iter().filter_map(Record::for_late_files);
        stored.filter(|bound| given.contains(&&bound.expression)).cloned().collect()
    }

    /// The record's `USING` on the columns that a late writer has added again under the names of its dropped sources,
    /// as Spark's `mergeSchema` does, and the IDs of those.
    fn reading_namesakes(&self, record: &Record, families: &HashMap<i32, i32>) -> Option<(BoundUsing, Vec<i32>)> {
        let (bound, namesakes) = with_namesakes(record, &self.before.schema)?;
        let is_late_writers = |id: &i32| !self.lineage.own_namesakes.contains(id) && !families.contains_key(id);
        namesakes.iter().all(is_late_writers).then_some((bound, namesakes))
    }

    /// Whether the plan drops such a column, whose values must be caught up while it is there.
    pub(super) fn drops_a_namesake(&self) -> bool {
        if !self.rows.iter().any(|row| row.dropped().is_some() && !row.is_blocked()) {
            return false;
        }
        let families = self.lineage.families();
        self.lineage.records.iter().filter_map(|record| self.reading_namesakes(record, &families)).any(
            |(bound, namesakes)| {
                self.tree.by_id(bound.field.id).is_some() && namesakes.iter().any(|id| self.tree.by_id(*id).is_none())
            },
        )
    }

    fn name_namesakes(&mut self, step: usize, rewrite: &RewriteSpec) {
        for assignment in &rewrite.catch_ups {
            if let Rows::WithoutValueBeside(ids) = &assignment.rows {
                let names = ids.iter().filter_map(|id| self.before.schema.path(*id)).join(" and ");
                let field = self.last_path(assignment.bound.field.id);
                self.rows[step].remark(format!(
                    "A writer has added {names} again, which {field} was made from. Update that writer, and then drop the column."
                ));
            }
        }
    }
}

/// The record's `USING` with each dropped source replaced by a younger field of its name, and the IDs of those.
/// `None` if `schema` has no such field.
pub(super) fn with_namesakes(record: &Record, schema: &Schema) -> Option<(BoundUsing, Vec<i32>)> {
    fn replace(reads: &mut [Column], now: &[Column], younger_than: i32, namesakes: &mut Vec<i32>) {
        for read in reads {
            if let Some(live) = now.iter().find(|live| live.id == read.id) {
                replace(read.ty.children_mut(), live.ty.children(), younger_than, namesakes);
            } else if let Some(namesake) = Name::any_case(&read.name).pick(now, |live| &live.name)
                && namesake.id > younger_than
            {
                namesakes.push(namesake.id);
                *read = Column { name: read.name.clone(), ..namesake.clone() };
            }
        }
    }
    let Event::Derivation { bound, .. } = &record.event else { return None };
    let mut reads = bound.reads.clone();
    let mut namesakes = vec![];
    replace(&mut reads, &schema.columns, bound.field.id, &mut namesakes);
    (!namesakes.is_empty()).then(|| (BoundUsing { reads, replaces: None, ..bound.clone() }, namesakes))
}

/// The values that the statements of a dry run would have written, from the lineage's record `since` on.
pub(crate) fn unwritten_values(definition: &Definition, since: u32) -> Result<RewriteSpec> {
    let mut facts = Facts::of_empty_table();
    facts.dry_run_since = Some(since);
    let mut rewrite = RewriteSpec::default();
    Draft::new(definition, &[Step::CatchUp { using: vec![] }], &facts, false)?.plan_catch_ups(&mut rewrite);
    Ok(rewrite)
}
