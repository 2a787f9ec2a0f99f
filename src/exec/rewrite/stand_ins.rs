//! Values for the deleted rows of a file that is copied, in the columns that are encoded anew.
//!
//! A deleted row keeps its place, and goes through no `USING`. It repeats a live row of its batch. So it fits a `NOT NULL`
//! column, and adds no NULL and no bound to the statistics.

use std::iter::Peekable;
use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use roaring::RoaringTreemap;
use roaring::treemap::IntoIter;

use super::input::BATCH_ROWS;
use crate::error::Result;

/// The size up to which a few rows are repeated into one batch.
const BATCH_BYTES: usize = 16 << 20;

/// The rows of one row group that are still to be written.
pub(super) struct StandIns {
    rows: Range<u64>,
    deleted: Peekable<IntoIter>,
}

impl StandIns {
    pub fn new(rows: Range<u64>, deleted: &RoaringTreemap) -> Self {
        let mut own = deleted.clone();
        own.remove_range(..rows.start);
        own.remove_range(rows.end..);
        Self { rows, deleted: own.into_iter().peekable() }
    }

    pub fn is_done(&self) -> bool {
        self.rows.is_empty()
    }

    /// Gives `write` the next rows: those of the batch `live`, and the deleted ones around them. If all that remain are
    /// deleted, the batch only lends its values.
    pub fn around(&mut self, live: &[ArrayRef], mut write: impl FnMut(&[ArrayRef]) -> Result<()>) -> Result<()> {
        let count = live.first().map_or(0, |column| column.len());
        if count == 0 {
            return Ok(());
        } else if self.deleted.peek().is_none_or(|next| *next > self.rows.start + count as u64) {
            self.rows.start += count as u64;
            return write(live);
        }
        let bytes: usize = live.iter().map(|column| column.get_buffer_memory_size()).sum();
        let most_rows = (count * (BATCH_BYTES / bytes.max(1)).max(2)).min(2 * BATCH_ROWS);
        let sources = UInt32Array::from(self.sources(count as u32));
        for start in (0..sources.len()).step_by(most_rows) {
            write(&take_arrays(live, &sources.slice(start, most_rows.min(sources.len() - start)), None)?)?;
        }
        Ok(())
    }

    /// For each of the next rows, the one of `count` live rows that it takes its values from. A run of deleted rows goes
    /// round them all, so that one large value is not repeated throughout.
    fn sources(&mut self, count: u32) -> Vec<u32> {
        let mut sources = Vec::with_capacity(count as usize);
        let mut used = 0;
        loop {
            // Zstandard finds a repeat that is nearer, and then searches longer in a column that has no others.
            let mut lender = used + count / 2;
            while self.deleted.next_if_eq(&self.rows.start).is_some() {
                lender %= count;
                sources.push(lender);
                lender += 1;
                self.rows.start += 1;
            }
            let run = self.deleted.peek().unwrap_or(&self.rows.end).saturating_sub(self.rows.start);
            let run = run.min((count - used).into()) as u32;
            if run == 0 {
                return sources;
            }
            sources.extend(used..used + run);
            used += run;
            self.rows.start += u64::from(run);
        }
    }
}
