//! From file tasks to rows, by field ID, and the facts that plans need.

mod bounds;
mod delete_files;
mod deletes;
mod exec;
mod facts;
mod file_count;
mod inspection;
mod integer_keys;
mod mapping;
mod narrow;
mod overflow;
mod plan;
mod probe;
mod projection;
mod prune;
mod reader;
mod row_groups;
mod rows;

pub(crate) use deletes::{DeleteIndex, Deletes, by_content, list_deletes};
pub(crate) use facts::Answers;
#[cfg(feature = "cluster")]
pub(crate) use inspection::Inspection;
pub(crate) use plan::{files_matching, plan};
pub(crate) use projection::{has_ids, stored_ids};
pub(crate) use reader::TableReader;
pub(crate) use rows::{FileScanTask, ScanRequest, check_readable, open, position_column};
