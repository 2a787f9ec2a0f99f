//! `MIGRATE`, `SHOW MIGRATIONS` and `EXPLAIN MIGRATION .. INTO`.

mod generate;
mod ledger;
mod run;

pub(super) use generate::{write_file, write_files};
pub(super) use ledger::show;
pub(super) use run::{explain, run};
