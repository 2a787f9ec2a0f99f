//! Fits a plan into a terminal.

use std::io::{IsTerminal, stdout};

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::util::display::ArrayFormatter;
use datafusion::config::FormatOptions;
use datafusion::error::Result;

/// The borders of DataFusion's tables.
const BORDERS: &str = "||--+-++|    ++++++";
/// Columns whose words are short, and mean nothing when broken.
const UNBROKEN: [&str; 3] = ["step", "op", "status"];
/// The most columns of a plan that is wrapped as a table. With more, each would be too narrow to read.
const MAX_COLUMNS: usize = 7;

type Row = Vec<Option<String>>;

/// `COLUMNS`, or the terminal's width. A file or pipe has none.
pub(super) fn width() -> Option<u16> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measure = || Some(rustyline::DefaultEditor::new().ok()?.dimensions()?.0);
    asked.or_else(|| stdout().is_terminal().then(measure)?).map(|width| width.max(60))
}

/// Whether a query's rows are those of `explain_migration` or `evolve_table`.
pub(super) fn has_steps(schema: &Schema) -> bool {
    schema.fields().iter().map(|field| field.name()).take(3).eq(["step", "op", "name"])
}

/// The plan as one table if that fits; else with its notes below the table; else as a block for each step.
pub(super) fn fit(schema: &Schema, batches: &[RecordBatch], options: &FormatOptions, width: u16) -> Result<String> {
    let mut header: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let mut rows = cells(batches, options)?;
    let whole = grid(&header, &rows, &options.null);
    if whole.column_max_content_widths().iter().map(|width| usize::from(*width) + 3).sum::<usize>() < width.into() {
        return Ok(format!("{whole}\n"));
    }
    let note = header.iter().position(|name| *name == "note");
    let note = match note {
        Some(note) if header.len() <= MAX_COLUMNS && header[0] == "step" => note,
        _ => return Ok(blocks(&header, rows, width)),
    };

    header.remove(note);
    let mut notes = Vec::new();
    for row in &mut rows {
        if let Some(text) = row.remove(note) {
            notes.push([format!("  {}.", row[0].as_deref().unwrap_or_default()), text]);
        }
    }
    let mut table = grid(&header, &rows, &options.null);
    table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    for (column, _) in table.column_iter_mut().zip(&header).filter(|(_, name)| UNBROKEN.contains(name)) {
        column.set_constraint(ColumnConstraint::ContentWidth);
    }
    Ok(format!("{table}\n{}", labelled(notes, width)))
}

fn cells(batches: &[RecordBatch], options: &FormatOptions) -> Result<Vec<Row>> {
    let options = options.try_into()?;
    let mut rows = Vec::new();
    for batch in batches {
        let formatters = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let formatters = formatters.collect::<Result<Vec<_>, _>>()?;
        rows.extend((0..batch.num_rows()).map(|row| {
            let cells = batch.columns().iter().zip(&formatters);
            cells.map(|(column, formatter)| column.is_valid(row).then(|| formatter.value(row).to_string())).collect()
        }));
    }
    Ok(rows)
}

fn grid(header: &[&str], rows: &[Row], null: &str) -> Table {
    let mut table = Table::new();
    table.load_preset(BORDERS).set_header(header);
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| cell.as_deref().unwrap_or(null)).collect::<Vec<_>>()));
    table
}

fn blocks(header: &[&str], rows: Vec<Row>, width: u16) -> String {
    let lines = rows.into_iter().flat_map(|row| {
        let filled = header.iter().zip(row).filter_map(|(name, cell)| Some([format!("{name} "), cell?]));
        filled.chain([Default::default()])
    });
    labelled(lines.collect(), width)
}

/// Each text wrapped beside its label, without borders, so that a fix can be copied.
fn labelled(lines: Vec<[String; 2]>, width: u16) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    table.add_rows(lines);
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 1));
        if position == 0 {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    table.trim_fmt() + "\n"
}
