//! Dropping branches and tags, and expiring snapshots.

use chrono::DateTime;
use itertools::Itertools;

use super::draft::Draft;
use super::row::Row;
use super::trial::{number, size};
use crate::error::{Error, Result, invalid, suggestion};
use crate::evolve::model::{
    Erasure, Expiry, ExpiryReport, ExpirySpec, Expression, Hazard, Name, RefKind, Step, Strays, quote,
};

/// The most folders that a note names.
const MOST_NAMED: usize = 3;

impl Draft<'_> {
    pub(super) fn drop_ref(&self, kind: RefKind, name: &Name, expected: Option<i64>) -> Result<Row> {
        let noun = kind.noun();
        let Some((name, found)) = self.find_ref(name) else {
            let names = self.facts.refs.iter().flatten().map(|(name, _)| name.as_str());
            let advice = suggestion(name.as_str(), names);
            return Err(Error::NotFound(format!(
                "The table has no {noun} {name}.{advice} With IF EXISTS, that is no error."
            )));
        };
        let mut row = Row::new(drop_step(kind, &name)).named(&name).values(found.map(|(_, id)| id.to_string()), None);
        match found {
            _ if name == "main" => row.block("The branch main cannot be dropped."),
            Some((other, _)) if other != kind => {
                row.block(format!("It is a {}. Write {}.", other.noun(), drop_step(other, &name)))
            }
            Some((_, id)) if let Some(expected) = expected.filter(|expected| *expected != id) => {
                row.block(format!("It has moved from snapshot {expected}. Make a new plan, and review it."));
            }
            _ => row.warn(Hazard::Irreversible, "Cannot be undone. No file is deleted until its snapshots expire."),
        }
        Ok(row)
    }

    /// The stored name of a branch or tag that no step has dropped, with its kind and snapshot if the table is a real one.
    pub(super) fn find_ref(&self, name: &Name) -> Option<(String, Option<(RefKind, i64)>)> {
        let Some(refs) = &self.facts.refs else { return Some((name.as_str().into(), None)) };
        let left = refs.iter().filter(|(stored, _)| !self.dropped_refs().contains(*stored)).collect_vec();
        name.pick(&left, |(stored, _)| stored).map(|(stored, found)| ((*stored).clone(), Some(**found)))
    }

    pub(super) fn dropped_refs(&self) -> impl Iterator<Item = String> {
        self.rows.iter().filter_map(|row| match &row.planned.step {
            Step::DropRef { name, .. } if !row.is_blocked() => Some(name.as_str().into()),
            _ => None,
        })
    }

    pub(super) fn expire_snapshots(&self, expiry: &Expiry) -> Result<Row> {
        if self.rows.iter().any(|row| matches!(row.planned.step, Step::ExpireSnapshots(_))) {
            invalid!("EXPIRE SNAPSHOTS is given twice. Run each in a statement of its own.");
        }
        let mut row = Row::new(Step::ExpireSnapshots(expiry.clone()));
        if let Expiry::HoldingColumn(path) = expiry {
            row.planned.name = Some(path.plain());
            row.columns = vec![path.clone()];
        }
        Ok(row)
    }

    /// The plan's expiry, if it has one that may run. Notes its report, and takes it out if it has nothing to do.
    pub(super) fn expiry(&mut self) -> Result<Option<ExpirySpec>> {
        let found = self.rows.iter().enumerate().find_map(|(index, row)| match &row.planned.step {
            Step::ExpireSnapshots(expiry) => Some((index, expiry.clone())),
            _ => None,
        });
        let Some((index, expiry)) = found else { return Ok(None) };
        let erasure = match &expiry {
            Expiry::HoldingColumn(path) => Some(self.erasure(path, vec![], &self.lineage.relatives())),
            _ => None,
        };
        let may_share = |row: &Row| matches!(row.planned.step, Step::ExpireSnapshots(_) | Step::DropRef { .. });
        let is_alone = self.rows.iter().all(may_share);
        let is_collected = self.properties.get("gc.enabled").is_none_or(|it| it.trim().eq_ignore_ascii_case("true"));
        let row = &mut self.rows[index];
        row.flag(Hazard::Irreversible);
        row.flag(Hazard::DeletesFiles);
        if !is_alone {
            row.block("It can share a statement only with DROP TAG and DROP BRANCH. Run it after the other steps.");
        } else if !is_collected {
            row.block("The table's gc.enabled is not true, so another table may use its files.");
        }
        if row.is_blocked() {
            return Ok(None);
        }
        if let Some(report) = &self.facts.expiry {
            note(row, report, erasure.as_ref());
            let is_idle = report.snapshots + report.files == 0 && report.aged_refs.is_empty();
            if is_idle && !row.is_blocked() && !report.is_resumed && !report.follows_rewrite {
                self.rows.remove(index);
            }
        }
        Ok(Some(ExpirySpec { expiry, erasure }))
    }
}

fn note(row: &mut Row, report: &ExpiryReport, erasure: Option<&Erasure>) {
    if let Some(why) = &report.refusal {
        return row.block(why);
    }
    // A saved plan must not remove what was too young when it was reviewed.
    if let Some(cutoff) = report.cutoff_ms.and_then(DateTime::from_timestamp_millis) {
        let time = quote(&cutoff.format("%F %T%.3f").to_string());
        row.planned.step = Step::ExpireSnapshots(Expiry::OlderThan(Expression(time.clone())));
        row.planned.new_value = Some(time);
    }
    let column = row.columns.iter().join("");
    let sources = erasure.iter().flat_map(|erasure| erasure.sources.keys());
    let purges = [&column].into_iter().chain(sources).map(|name| format!("PURGE COLUMN {name}"));
    let purges = purges.chain(report.strays.purges()).join(", ");
    for (kind, name) in &report.obstacles {
        let subject = format!("The {} {} still has values of {column}.", kind.noun(), Name::exact(name));
        row.block(match kind {
            RefKind::Tag => format!("{subject} Put {}, in front of this step.", drop_step(*kind, name)),
            RefKind::Branch => format!("{subject} Run {purges} first."),
        });
    }
    if !report.strays.forgotten.is_empty() {
        row.remark(Strays::DOUBT);
    }
    let (snapshots, files) = (number(report.snapshots, "snapshot"), number(report.files, "file"));
    row.remark(format!("Removes {snapshots}, and deletes {files} ({}). Cannot be undone.", size(report.bytes)));
    if !report.aged_refs.is_empty() {
        let names = report.aged_refs.iter().map(Name::exact).join(", ");
        row.remark(format!("Drops the tags and branches that are past their retention: {names}."));
    }
    if report.late_rows > 0 {
        let rows = number(report.late_rows, "late row");
        row.flag_rows(Hazard::LosesValues, report.late_rows);
        row.remark(format!("Only those snapshots lead to the values of {rows}. Run CATCH UP first."));
    }
    if report.follows_rewrite {
        row.remark("The snapshots and files that earlier statements replace may come on top of that.");
    }
    if !report.foreign_folders.is_empty() {
        let more = if report.foreign_folders.len() > MOST_NAMED { ", .." } else { "" };
        let named = report.foreign_folders.iter().take(MOST_NAMED).join(", ");
        row.remark(format!("Leaves their files outside the table's folders, in {named}{more}."));
    }
    if report.foreign_orphans > 0 {
        let files = number(report.foreign_orphans, "file");
        row.remark(format!(
            "Leaves {files} of another table or of a writer that never committed, which column_residue lists."
        ));
    }
}

fn drop_step(kind: RefKind, name: &str) -> Step {
    Step::DropRef { kind, name: Name::exact(name), snapshot_id: None }
}
