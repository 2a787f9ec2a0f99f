//! The memory of one sort.
//!
//! In a common pool DataFusion's sorter fills all of it, and then fails in the merge that would have freed some. So each
//! has the limit to itself. They count most rows twice, and hand them on, so together they still hold about that much.

use std::fmt;

use datafusion::common::{Result, human_readable_size, resources_datafusion_err};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool, MemoryReservation};

#[derive(Debug)]
pub(super) struct SortPool {
    bytes: usize,
    sorter: GreedyMemoryPool,
    merge: GreedyMemoryPool,
}

impl SortPool {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, sorter: GreedyMemoryPool::new(bytes), merge: GreedyMemoryPool::new(bytes) }
    }

    fn part(&self, reservation: &MemoryReservation) -> &GreedyMemoryPool {
        if reservation.consumer().can_spill() { &self.sorter } else { &self.merge }
    }
}

impl MemoryPool for SortPool {
    fn name(&self) -> &str {
        "sort"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.part(reservation).grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.part(reservation).shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.part(reservation).try_grow(reservation, bytes).map_err(|_| {
            let share = human_readable_size(self.bytes);
            resources_datafusion_err!(
                "A sort cannot do with {share}, its share of the limit on memory. Raise the limit, in the shell with -m."
            )
        })
    }

    fn reserved(&self) -> usize {
        self.sorter.reserved() + self.merge.reserved()
    }
}

impl fmt::Display for SortPool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
