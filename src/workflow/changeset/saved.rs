//! A saved plan: plain SQL, with comments that tell a second run what the first has done.

use itertools::Itertools;

use super::effect::Spelling;
use super::net::{Alteration, NetChange, Rename};
use crate::error::{Result, invalid};
use crate::evolve::model::{Step, quote};
use crate::evolve::syntax::{Done, render};

/// The first line, before the format's number.
const HEADER: &str = "-- datafusion-evolve plan, format ";
const FORMAT: &str = "1.";
const FOOTER: &str = "-- End of the plan.";
/// How the second line of an undo begins.
pub(super) const UNDO: &str = "An undo,";

pub(super) fn is_undo(sql: &str) -> bool {
    sql.starts_with(&format!("{HEADER}{FORMAT}\n-- {UNDO}")) && check_whole("", sql).is_ok()
}

/// The catalog that an undo was saved for, if it drops a table that it knows only by its name and emptiness.
pub(super) fn unmarked_drops_for(sql: &str) -> Option<&str> {
    let is_unmarked = |line: &str| line.contains("EXPECT EMPTY") && !line.contains("EXPECT CREATION");
    let remark = sql.lines().nth(1)?.strip_prefix(&format!("-- {UNDO} for the catalog "))?;
    sql.lines().any(is_unmarked).then_some(remark.split_once(". Run it")?.0)
}

/// Refuses a saved plan of a later format, or one that was cut short: the rest would run without its guards.
pub(super) fn check_whole(name: &str, sql: &str) -> Result<()> {
    let mut lines = sql.trim_start_matches('\u{feff}').trim().split(['\n', '\r']).map(str::trim);
    match lines.next().and_then(|line| line.strip_prefix(HEADER)) {
        None => Ok(()),
        Some(FORMAT) if lines.next_back() == Some(FOOTER) => Ok(()),
        Some(FORMAT) => invalid!(
            "{name} is a saved plan that was cut short or added to: its last line is not \"{FOOTER}\". Save it again."
        ),
        Some(_) => invalid!(
            "{name} is a saved plan in a format that this version does not know. Apply it with the version that saved it."
        ),
    }
}

/// The statements, each with the comment that goes before it.
pub(super) fn statements(net: &NetChange, names: &Spelling) -> Vec<String> {
    let mut all = vec![];
    all.extend(net.new_schemas.iter().map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {};", names.schema(schema))));
    for (table, expected) in &net.drops {
        // Once another table has taken the name, a second run must not drop that one.
        let successor = net.renames.iter().position(|rename| rename.to == *table);
        let done = successor.map(|index| renamed(net, index, names)).unwrap_or_default();
        let version = expect(expected.version.as_deref());
        let creation = expected.creation.iter().map(|mark| format!(" EXPECT CREATION {}", quote(mark))).join("");
        let empty = if expected.is_empty { " EXPECT EMPTY" } else { "" };
        all.push(format!("{done}DROP TABLE IF EXISTS {}{version}{creation}{empty};", names.table(table)));
    }
    for (index, Rename { from, to, table }) in net.renames.iter().enumerate() {
        let Alteration { before, statements, .. } = &net.alterations[*table];
        let guard = expect(statements.is_empty().then(|| before.version()).as_deref());
        let from = names.table(from);
        let to = names.table(to);
        all.push(format!("{}ALTER TABLE {from} RENAME TO {to}{guard};", renamed(net, index, names)));
    }
    for (table, target) in &net.creations {
        all.push(render::statement(&names.table(table), &[Step::CreateTable(target.clone())]) + ";");
    }
    all.extend(net.alterations.iter().flat_map(|alteration| altered(alteration, names)));
    all.extend(net.dropped_schemas.iter().map(|schema| format!("DROP SCHEMA IF EXISTS {};", names.schema(schema))));
    all
}

/// The whole file. Each of `remarks` becomes a comment at its top.
pub(super) fn file(remarks: &[String], statements: &[String]) -> String {
    let remarks = remarks.iter().map(|remark| format!("-- {}\n", remark.replace(char::is_control, " "))).join("");
    let statements = statements.iter().map(|statement| format!("{statement}\n\n")).join("");
    format!("{HEADER}{FORMAT}\n{remarks}\n{statements}{FOOTER}\n")
}

fn altered(alteration: &Alteration, names: &Spelling) -> Vec<String> {
    let name = names.table(&alteration.new_name);
    let version = alteration.before.version();
    // Steps that only rewrite data may leave the version as it is, and can run twice.
    let ends = alteration.ends.iter().filter(|end| **end != version).cloned().collect_vec();
    let done = if ends.is_empty() { String::new() } else { Done::comment(std::slice::from_ref(&name), &ends) };
    let statements = alteration.statements.iter().enumerate().map(|(index, alter)| {
        let allow = if alter.allow.is_empty() { String::new() } else { format!("\n{}", render::allow(&alter.allow)) };
        let guard = expect((index == 0).then_some(version.as_str()));
        format!("{done}{}{allow}{guard};", render::statement(&name, &alter.steps()))
    });
    statements.collect()
}

/// The comment that tells whether the rename at `index` has happened: its table is under that name or a later one.
fn renamed(net: &NetChange, index: usize, names: &Spelling) -> String {
    let table = net.renames[index].table;
    let later = net.renames[index..].iter().filter(|rename| rename.table == table);
    let Alteration { before, ends, .. } = &net.alterations[table];
    let versions = [before.version()].into_iter().chain(ends.iter().cloned()).unique().collect_vec();
    Done::comment(&later.map(|rename| names.table(&rename.to)).unique().collect_vec(), &versions)
}

fn expect(version: Option<&str>) -> String {
    version.map(|version| format!("\nEXPECT VERSION {}", quote(version))).unwrap_or_default()
}
