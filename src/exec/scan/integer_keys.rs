//! The usual key of equality deletes, one integer, which is several times as quick to look up as any other.

use std::collections::HashMap;
use std::iter::successors;

use datafusion::arrow::array::{Array, BooleanBufferBuilder, Int64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use foldhash::fast::RandomState;
use itertools::Itertools;

/// The least size of the sieve for each key, at which one in so many other keys passes it.
const BITS_PER_KEY: usize = 64;

/// For each key, the sequence number of its last delete.
#[derive(Debug, Default)]
pub(super) struct IntegerKeys {
    of_keys: HashMap<i64, i64, RandomState>,
    of_null: Option<i64>,
    /// A bit for each key, in a word for each run of 64. Most rows are not deleted, and this tells so without a lookup.
    sieve: Vec<u64>,
}

impl IntegerKeys {
    pub fn add(&mut self, keys: &Int64Array, sequence_number: i64) {
        let bits = (self.of_keys.len() + keys.len()) * BITS_PER_KEY;
        if bits >= self.sieve.len() * 64 {
            self.sieve = vec![0; (bits / 64 + 1).next_power_of_two()];
            self.of_keys.keys().for_each(|key| mark(&mut self.sieve, *key));
        }
        for key in keys {
            key.into_iter().for_each(|key| mark(&mut self.sieve, key));
            let newest = match key {
                Some(key) => self.of_keys.entry(key).or_insert(sequence_number),
                None => self.of_null.get_or_insert(sequence_number),
            };
            *newest = sequence_number.max(*newest);
        }
    }

    /// For each key, whether no delete of it is newer than this sequence number. Close keys in order, as IDs tend to
    /// be, are not even sieved one by one.
    pub fn survivors(&self, keys: &Int64Array, sequence_number: i64) -> BooleanBuffer {
        let survives = |deleted_at: Option<&i64>| deleted_at.is_none_or(|deleted_at| *deleted_at <= sequence_number);
        let mut survivors = BooleanBufferBuilder::new(keys.len());
        survivors.append_n(keys.len(), true);
        let mut look_up = |row: usize| survivors.set_bit(row, survives(self.of_keys.get(&keys.value(row))));
        match &keys.values()[..] {
            values @ [first, .., last] if last.abs_diff(*first) / 4 < values.len() as u64 && values.is_sorted() => {
                for key in self.marked_from(*first, *last) {
                    let start = values.partition_point(|value| *value < key);
                    (start..values.len()).take_while(|row| values[*row] == key).for_each(&mut look_up);
                }
            }
            values => values.iter().positions(|key| self.marks_around(*key) >> (key & 63) & 1 != 0).for_each(look_up),
        }
        if let Some(nulls) = keys.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| survivors.set_bit(row, survives(self.of_null.as_ref())));
        }
        survivors.finish()
    }

    /// The keys that pass the sieve, in the runs of 64 from that of `first` to that of `last`.
    fn marked_from(&self, first: i64, last: i64) -> impl Iterator<Item = i64> {
        (first >> 6..=last >> 6).map(|run| run << 6).flat_map(|start| {
            let rests = successors(Some(self.marks_around(start)), |marks| Some(marks & marks.wrapping_sub(1)));
            rests.take_while(|marks| *marks != 0).map(move |marks| start + i64::from(marks.trailing_zeros()))
        })
    }

    /// The bits of the run of 64 keys that this one is in.
    #[inline]
    fn marks_around(&self, key: i64) -> u64 {
        let (word, turn) = place(&self.sieve, key);
        self.sieve.get(word).map_or(0, |word| word.rotate_right(turn))
    }
}

/// The word of a key's run in a sieve whose length is a power of two, and how far it is turned to spread round keys.
#[inline]
fn place(sieve: &[u64], key: i64) -> (usize, u32) {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let hash = (key as u64 >> 6).wrapping_mul(GOLDEN_RATIO);
    ((hash >> 26) as usize & sieve.len().wrapping_sub(1), (hash >> 58) as u32)
}

fn mark(sieve: &mut [u64], key: i64) {
    let (word, turn) = place(sieve, key);
    sieve[word] |= (1u64 << (key & 63)).rotate_left(turn);
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn keys() -> impl Strategy<Value = Vec<Option<i64>>> {
        let near = |center: i64| vec((-90..90i64).prop_map(move |gap| Some(center.saturating_add(gap))), 0..100);
        let sorted = select(&[i64::MIN, 0, i64::MAX]).prop_flat_map(near);
        let sorted = sorted.prop_map(|keys| keys.into_iter().sorted().collect());
        prop_oneof![sorted, vec(option::weighted(0.95, prop_oneof![-50..50i64, any::<i64>()]), 0..100)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]
        #[test]
        fn a_row_survives_unless_a_newer_file_has_its_key(files in vec((keys(), 0..4i64), 0..5), rows in keys()) {
            let mut deleted = IntegerKeys::default();
            files.iter().for_each(|(keys, number)| deleted.add(&keys.iter().collect(), *number));
            let expected = rows.iter().map(|key| !files.iter().any(|(keys, number)| *number > 1 && keys.contains(key)));
            prop_assert!(deleted.survivors(&rows.iter().collect(), 1).iter().eq(expected));
        }
    }
}
