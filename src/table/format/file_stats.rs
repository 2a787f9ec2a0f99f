//! The statistics that a manifest has on the columns of one file, packed, since a rewrite holds those of every file.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The statistics on one column. Those that are being put together own their bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ColumnStats<Bound> {
    pub size: Option<u64>,
    /// The number of values, nulls and NaNs included.
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
    pub lower: Option<Bound>,
    pub upper: Option<Bound>,
}

impl<Bound> ColumnStats<Bound> {
    /// The number of values that are not null. Writers disagree on whether a null parent counts as a null value, but
    /// not on this difference.
    pub fn non_nulls(&self) -> Option<u64> {
        self.values?.checked_sub(self.nulls?)
    }
}

/// The statistics of a file's columns, by field ID. Clones share them.
///
/// The bytes are an index, of each ID in ascending order with the offset of its record, and then the records. A record
/// has a bit for each statistic that is there, those counts, and those bounds after their lengths.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FileStats(Arc<[u8]>);

type IndexEntry = [u8; 8];

impl FileStats {
    pub fn get(&self, id: i32) -> Option<ColumnStats<&[u8]>> {
        let index = self.index();
        self.record(&index[index.binary_search_by_key(&id, id_of).ok()?])
    }

    /// The fields of which a bound shows a value.
    pub fn bounded_ids(&self) -> impl Iterator<Item = i32> {
        self.iter().filter(|(_, stats)| stats.lower.is_some() || stats.upper.is_some()).map(|(id, _)| id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (i32, ColumnStats<&[u8]>)> {
        self.index().iter().filter_map(|entry| Some((id_of(entry), self.record(entry)?)))
    }

    /// The index, which ends where the first record starts.
    fn index(&self) -> &[IndexEntry] {
        let end = self.0.first_chunk().map_or(0, offset_of);
        self.0.get(..end).unwrap_or_default().as_chunks().0
    }

    fn record(&self, entry: &IndexEntry) -> Option<ColumnStats<&[u8]>> {
        let (present, mut rest) = self.0.get(offset_of(entry)..)?.split_first()?;
        let mut numbers = [None; 6];
        for (bit, number) in numbers.iter_mut().enumerate() {
            if present >> bit & 1 == 1 {
                *number = Some(read_number(&mut rest)?);
            }
        }
        let [size, values, nulls, nans, lower, upper] = numbers;
        let mut bound = |length: Option<u64>| rest.split_off(..length? as usize);
        Some(ColumnStats { size, values, nulls, nans, lower: bound(lower), upper: bound(upper) })
    }
}

impl<Bound: AsRef<[u8]>> FromIterator<(i32, ColumnStats<Bound>)> for FileStats {
    fn from_iter<I: IntoIterator<Item = (i32, ColumnStats<Bound>)>>(columns: I) -> Self {
        let columns = columns.into_iter().sorted_by_key(|(id, _)| *id);
        if columns.len() == 0 {
            return Self::default();
        }
        let mut bytes = Vec::with_capacity(columns.len() * 40);
        bytes.resize(columns.len() * size_of::<IndexEntry>(), 0);
        for (place, (id, ColumnStats { size, values, nulls, nans, lower, upper })) in columns.enumerate() {
            let offset = bytes.len();
            let entry = &mut bytes.as_chunks_mut().0[place];
            *entry = (u64::from(id as u32) << 32 | offset as u64).to_be_bytes();
            let bounds = [&lower, &upper].map(|bound| bound.as_ref().map(Bound::as_ref));
            let [lower_length, upper_length] = bounds.map(|bound| bound.map(|bound| bound.len() as u64));
            bytes.push(0);
            for (bit, number) in [size, values, nulls, nans, lower_length, upper_length].into_iter().enumerate() {
                if let Some(number) = number {
                    bytes[offset] |= 1 << bit;
                    write_number(&mut bytes, number);
                }
            }
            bounds.into_iter().flatten().for_each(|bound| bytes.extend(bound));
        }
        Self(bytes.into())
    }
}

fn id_of(entry: &IndexEntry) -> i32 {
    (u64::from_be_bytes(*entry) >> 32) as i32
}

fn offset_of(entry: &IndexEntry) -> usize {
    u64::from_be_bytes(*entry) as u32 as usize
}

/// Seven bits to a byte, lowest first. The eighth says that more follow.
fn write_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn read_number(bytes: &mut &[u8]) -> Option<u64> {
    let own = bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80)?)?;
    Some(own.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)))
}

impl Serialize for FileStats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for FileStats {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn statistics_come_back_as_they_were_packed(
            columns in btree_map(any::<i32>(), (any::<[Option<u64>; 4]>(), any::<[Option<Vec<u8>>; 2]>()), 0..6),
        ) {
            let columns: BTreeMap<_, _> = columns
                .iter()
                .map(|(id, ([size, values, nulls, nans], [lower, upper]))| {
                    let [size, values, nulls, nans] = [*size, values.map(|count| count % 300), *nulls, *nans];
                    (*id, ColumnStats { size, values, nulls, nans, lower: lower.as_deref(), upper: upper.as_deref() })
                })
                .collect();
            let packed: FileStats = columns.clone().into_iter().rev().collect();
            prop_assert!(columns.iter().all(|(id, stats)| packed.get(*id) == Some(*stats)));
            prop_assert_eq!(packed.iter().collect::<BTreeMap<_, _>>(), columns);
        }

        #[test]
        fn no_bytes_of_a_damaged_checkpoint_panic(bytes in vec(prop_oneof![Just(0), Just(8), any::<u8>()], 0..40)) {
            let stats = FileStats(bytes.clone().into());
            prop_assert!(stats.iter().count() <= bytes.len() / 8);
        }
    }
}
