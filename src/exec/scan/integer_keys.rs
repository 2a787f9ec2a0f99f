//! The usual key of equality deletes, one integer, which is several times as quick to look up as any other.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, BooleanBufferBuilder, Int64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use foldhash::fast::RandomState;

/// The least size of the sieve for each key, at which one in so many other keys passes it.
const BITS_PER_KEY: usize = 64;

/// For each key, the sequence number of its last delete.
#[derive(Debug, Default)]
pub(super) struct IntegerKeys {
    of_keys: HashMap<i64, i64, RandomState>,
    of_null: Option<i64>,
    /// A bit for the hash of each key. Most rows are not deleted, and this tells so without a lookup.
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

    /// For each key, whether no delete of it is newer than this sequence number.
    pub fn survivors(&self, keys: &Int64Array, sequence_number: i64) -> BooleanBuffer {
        let survives = |deleted_at: Option<&i64>| deleted_at.is_none_or(|deleted_at| *deleted_at <= sequence_number);
        let mut survivors = BooleanBufferBuilder::new(keys.len());
        survivors.append_n(keys.len(), true);
        let sieve = &self.sieve[..];
        for (row, key) in keys.values().iter().enumerate() {
            let (word, bit) = place(sieve, *key);
            if sieve.get(word).is_some_and(|word| word & bit != 0) {
                survivors.set_bit(row, survives(self.of_keys.get(key)));
            }
        }
        if let Some(nulls) = keys.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| survivors.set_bit(row, survives(self.of_null.as_ref())));
        }
        survivors.finish()
    }
}

/// The word and the bit of a key, in a sieve whose length is a power of two. Keys that are near one another, as those of a
/// file tend to be, stay so.
#[inline]
fn place(sieve: &[u64], key: i64) -> (usize, u64) {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let bit = (key as u64).wrapping_add((key as u64 >> 16).wrapping_mul(GOLDEN_RATIO) >> 24);
    ((bit / 64) as usize & sieve.len().wrapping_sub(1), 1 << (bit % 64))
}

fn mark(sieve: &mut [u64], key: i64) {
    let (word, bit) = place(sieve, key);
    sieve[word] |= bit;
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn keys() -> impl Strategy<Value = Vec<Option<i64>>> {
        vec(option::weighted(0.95, prop_oneof![-50..50i64, any::<i64>()]), 0..100)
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
