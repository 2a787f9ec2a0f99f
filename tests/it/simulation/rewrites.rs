//! The statements that rewrite files, and what each must have done to a row.

use datafusion_evolve::Transform;

use super::setup::{KEPT_ROW, Setup};
use super::statements::Statement;
use super::tables::{Row, Tables};
use super::world::World;

/// Sets a decimal digit of its writer's own, so that a value tells which conversions it has been through.
pub const CONVERT: &str = "ALTER TABLE t ALTER COLUMN q TYPE INT USING CAST(q AS INT) + CAST(power(10, 2 + #) AS INT) ALLOW (breaks_readers, bypasses_using)";
pub const FILL: &str = "ALTER TABLE t FILL COLUMN f USING id";
pub const PURGE: &str = "ALTER TABLE t DROP COLUMN x PURGE";
pub const CATCH_UP: &str = "ALTER TABLE t CATCH UP";
const MOVE: &str = "ALTER TABLE t WRITE ORDERED BY id DESC, REWRITE DATA";
const REPARTITION: &str = "ALTER TABLE t ADD PARTITION FIELD truncate(2, id), REWRITE DATA";
/// It also sweeps the files that the other writers have not committed yet.
pub const EXPIRE: &str = "ALTER TABLE t EXPIRE SNAPSHOTS OLDER THAN '2999-01-01' ALLOW (deletes_files)";

pub const REWRITES: &[Statement] = &[
    Statement::new(CONVERT, 6, |tables, n| {
        kept_row(tables).and_then(|row| digit(row, n as usize)).unwrap_or(0) as usize
    })
    .only_if(has_rows),
    Statement::new(FILL, 2, |tables, _| kept_row(tables).and_then(|row| row.get("f")).is_some().into())
        .only_if(has_rows),
    Statement::new(PURGE, 2, |tables, _| 1 - tables.count_columns("x")).only_if(has_rows),
    Statement { sql: CATCH_UP, weight: 2, suits: has_rows, effects: None },
    Statement::new(MOVE, 3, |tables, _| tables.definition.sort_order.len()).only_if(has_rows),
    Statement::new(REPARTITION, 2, |tables, _| {
        tables.definition.partitioning.iter().filter(|field| field.transform == Transform::Truncate(2)).count()
    })
    .only_if(has_rows),
    Statement { sql: EXPIRE, weight: 4, suits: has_rows, effects: None },
];

fn has_rows(setup: Setup, _: &World) -> bool {
    setup.has_rows
}

fn kept_row(tables: &Tables) -> Option<&Row> {
    tables.main().iter().find(|row| row.id() == KEPT_ROW)
}

/// How often the row has been through this writer's conversion. `None` if it has no `q`.
fn digit(row: &Row, writer: usize) -> Option<i32> {
    Some(row.get("q")? / added_by(writer) % 10)
}

/// Whether a row that the table had when the statement committed shows it.
pub fn has_reached(sql: &str, writer: usize, row: &Row, may_lack_q: bool) -> bool {
    match sql {
        CONVERT => digit(row, writer).map_or(may_lack_q, |digit| digit == 1),
        FILL => row.get("f").is_some(),
        CATCH_UP => may_lack_q || row.get("q").is_some(),
        _ => true,
    }
}

/// Whether `q` comes from the value `written`, and has been through no conversion twice.
pub fn stems_from(q: i32, written: i32) -> bool {
    q % 1000 == written && (q / 1000).to_string().chars().all(|digit| digit <= '1')
}

/// What this writer's conversion adds to `q`.
pub fn added_by(writer: usize) -> i32 {
    10i32.pow(2 + writer as u32)
}
