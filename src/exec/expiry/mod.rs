//! Expiring snapshots and deleting their files, and finding the files that hold an erased column.

mod choice;
mod deletion;
mod fields;
mod folders;
mod reach;
mod residue;

pub(crate) use choice::{Expiration, ExpiryRequest};
pub(crate) use residue::{ResidueRow, residue_rows, strays};
