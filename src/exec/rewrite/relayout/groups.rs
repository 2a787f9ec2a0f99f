//! Which files are written again together. The same files give the same groups, so a resumed run finds its checkpoints.

use std::collections::HashMap;

use itertools::Itertools;

use super::super::setup::Setup;
use crate::error::Result;
use crate::exec::write::WriteProperties;
use crate::table::format::ContentFile;

/// The size of a group, in files of the target size. A larger one gives fewer small files, and loses more to a kill.
const TARGET_FILES: u64 = 16;
/// The most files in a group. Their footers are all held at once.
const MOST_FILES: usize = 1000;

/// Groups the items by their files. An old partition stays together, and files that are appended later come last.
pub(in crate::exec::rewrite) fn groups<T>(
    setup: &Setup,
    mut items: Vec<T>,
    file: impl Fn(&T) -> &ContentFile,
) -> Result<Vec<Vec<T>>> {
    let most_bytes = TARGET_FILES.saturating_mul(WriteProperties::of(&setup.after)?.file_bytes as u64);
    let age = |file: &ContentFile| (file.sequence_number, file.file_path.clone());
    let partition = |file: &ContentFile| (file.spec_id, file.partition.clone());
    let oldest: HashMap<_, _> =
        items.iter().map(&file).map(|file| (partition(file), age(file))).into_grouping_map().min();
    items.sort_by_cached_key(|item| (oldest[&partition(file(item))].clone(), age(file(item))));

    let groups = items.into_iter().batching(|items| {
        let (mut group, mut bytes) = (vec![], 0);
        while bytes < most_bytes && group.len() < MOST_FILES {
            let Some(item) = items.next() else { break };
            bytes += file(&item).file_size_in_bytes;
            group.push(item);
        }
        (!group.is_empty()).then_some(group)
    });
    Ok(groups.collect())
}
