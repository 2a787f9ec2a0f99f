//! A whole file as one change: a dry run first, and then committed all or nothing.

mod commit;
mod dry_run;
mod operations;
mod session;
