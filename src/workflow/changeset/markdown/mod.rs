//! A run as one comment on a pull request: what matters most comes first, and is the last to be left out.

mod section;

use std::collections::BTreeMap;

use itertools::Itertools;

use self::section::{Section, Severity};
use super::effect::Effect;
use super::plans::Changeset;
use super::text::{code, prose};

/// GitHub takes 65,536 characters. This counts bytes, and leaves room for the last lines and for a line of the user's.
const LIMIT: usize = 64_000;
/// The most tables without a hazard that are shown unfolded.
const UNFOLDED: usize = 5;
/// How many entries a list has at the top of the report.
const LISTED: usize = 20;
const NAME_LENGTH: usize = 150;
const ERROR_LENGTH: usize = 1_500;

pub(super) fn report(run: &Changeset) -> String {
    let mut sections = Section::of(&run.plans);
    let unchanged = run.plans.iter().map(|plan| &plan.table).unique().count() - sections.len();
    sections.sort_by_key(|section| section.severity);
    let head = [summary(run, &sections, unchanged), hazards(&sections), lists(run)].concat();
    let tables = tables(&sections, LIMIT.saturating_sub(head.len()));
    head + &tables
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn summary(run: &Changeset, sections: &[Section], unchanged: usize) -> String {
    let rows = || sections.iter().flat_map(|section| &section.rows);
    let tables = count(sections.len(), "table");
    let steps = count(rows().count(), "step");
    let has_schemas =
        run.effects.iter().any(|effect| matches!(effect, Effect::CreateSchema(_) | Effect::DropSchema(_)));
    let mut line = match (sections.is_empty(), run.is_applied) {
        (true, _) if !run.failures.is_empty() => "The run did not finish".into(),
        (true, _) if has_schemas || !run.unmanaged.is_empty() => "No table changes".into(),
        (true, _) => "No changes".into(),
        (false, true) => format!("{tables} changed, in {steps}"),
        (false, false) => format!("{tables} would change, in {steps}"),
    };
    let troubles = [
        (rows().filter(|row| !row.can_run()).count(), "step", "cannot run"),
        (run.failures.len(), "statement", "failed"),
        (run.unmanaged.len(), "table", "unmanaged"),
    ];
    for (number, noun, verdict) in troubles.into_iter().filter(|(number, ..)| *number > 0) {
        line += &format!("; {} {verdict}", count(number, noun));
    }
    match unchanged {
        0 => format!("**{line}.**\n"),
        _ => format!("**{line}.** {} unchanged.\n", count(unchanged, "table")),
    }
}

fn hazards(sections: &[Section]) -> String {
    let mut steps = BTreeMap::new();
    for hazard in sections.iter().flat_map(|section| &section.rows).flat_map(|row| &row.hazards) {
        *steps.entry((!hazard.needs_allow(), *hazard)).or_insert(0) += 1;
    }
    let all = steps.iter().map(|((_, hazard), steps)| format!("`{}` ({steps})", hazard.name())).join(", ");
    if all.is_empty() { all } else { format!("\nHazards: {all}\n") }
}

/// What is no table's plan.
fn lists(run: &Changeset) -> String {
    let schemas = run.effects.iter().filter_map(|effect| match effect {
        Effect::CreateSchema(schema) => Some(format!("create {}", code(&run.names.schema(schema), NAME_LENGTH))),
        Effect::DropSchema(schema) => Some(format!("drop {}", code(&run.names.schema(schema), NAME_LENGTH))),
        _ => None,
    });
    let steps = || run.plans.iter().flat_map(|plan| &plan.steps).chain(&run.refused);
    let failures =
        run.failures.iter().map(|error| steps().fold(error.clone(), |text, row| row.without_row_values(&text)));
    [
        list("❌ Failed", failures.map(|failure| code(&failure.replace('\n', " "), ERROR_LENGTH)).collect()),
        list("Unmanaged tables", run.unmanaged.iter().map(|table| code(table, NAME_LENGTH)).collect()),
        list("Schemas", schemas.collect()),
        list("Notices", run.notices.iter().unique().map(|notice| prose(notice, ERROR_LENGTH)).collect()),
    ]
    .concat()
}

fn list(title: &str, entries: Vec<String>) -> String {
    let mut text = format!("\n### {title}\n\n");
    let mut shown = 0;
    for entry in entries.iter().take(LISTED) {
        if text.len() + entry.len() > LIMIT / 8 {
            break;
        }
        text += &format!("- {entry}\n");
        shown += 1;
    }
    match entries.len() - shown {
        _ if entries.is_empty() => String::new(),
        0 => text,
        more => format!("{text}- *and {more} more, left out*\n"),
    }
}

/// The report's tables: as many in full as leave room to name the others, and then as many of those as fit.
fn tables(sections: &[Section], room: usize) -> String {
    let lines = sections.iter().map(Section::line).collect_vec();
    let mut text = String::new();
    let mut for_lines = lines.iter().map(String::len).sum::<usize>();
    let plain = sections.iter().filter(|section| section.severity == Severity::Plain).count();
    let mut whole = 0;
    let mut is_folded = false;
    for (section, line) in sections.iter().zip(&lines) {
        let body = section.whole();
        for_lines -= line.len();
        if text.len() + body.len() + for_lines.min(room / 2) > room {
            break;
        }
        if section.severity == Severity::Plain && plain > UNFOLDED && !is_folded {
            text += &format!("\n<details><summary>{} without hazards</summary>\n", count(plain, "table"));
            is_folded = true;
        }
        text += &body;
        whole += 1;
    }
    if is_folded {
        text += "\n</details>\n";
    }
    if whole < sections.len() {
        let rest = count(sections.len() - whole, "table");
        text += &format!(
            "\n### Left out\n\nA comment has no room for the steps of {rest}. `--verbose --format csv` prints them all.\n\n"
        );
        for (index, line) in lines.iter().enumerate().skip(whole) {
            if text.len() + line.len() > room {
                return text
                    + &format!("- *and {} that there is no room to name*\n", count(lines.len() - index, "table"));
            }
            text += line;
        }
    }
    text
}
