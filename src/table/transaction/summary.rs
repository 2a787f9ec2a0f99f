//! A snapshot's summary: what it changed, and the totals that follow.

use std::collections::{BTreeMap, HashSet};

use iceberg::spec::DataContentType;

use crate::table::format::{ContentFile, Literal};
use crate::table::metadata::Snapshot;

/// Each total, and the word with which Iceberg counts what left it.
const TOTALS: [(&str, &str); 6] = [
    ("data-files", "deleted"),
    ("records", "deleted"),
    ("files-size", "removed"),
    ("delete-files", "removed"),
    ("position-deletes", "removed"),
    ("equality-deletes", "removed"),
];

type Amounts = [u64; TOTALS.len()];

#[derive(Clone, Debug, Default)]
pub(super) struct Changes {
    added: Amounts,
    removed: Amounts,
    partitions: HashSet<(i32, Vec<Literal>)>,
}

impl Changes {
    pub fn of<'a>(added: &'a [ContentFile], removed: impl IntoIterator<Item = &'a ContentFile>) -> Self {
        let mut changes = Self::default();
        for (is_added, file) in added.iter().map(|file| (true, file)).chain(removed.into_iter().map(|f| (false, f))) {
            // A deletion vector counts for its own part of its file.
            let rows = file.record_count;
            let size = file.content_size_in_bytes.unwrap_or(file.file_size_in_bytes);
            let amounts = match file.content {
                DataContentType::Data => [1, rows, size, 0, 0, 0],
                DataContentType::PositionDeletes => [0, 0, size, 1, rows, 0],
                DataContentType::EqualityDeletes => [0, 0, size, 1, 0, rows],
            };
            add(if is_added { &mut changes.added } else { &mut changes.removed }, &amounts);
            changes.partitions.insert((file.spec_id, file.partition.clone()));
        }
        changes
    }

    pub fn merge(&mut self, other: Self) {
        add(&mut self.added, &other.added);
        add(&mut self.removed, &other.removed);
        self.partitions.extend(other.partitions);
    }

    /// The summary of a snapshot that has the same files as `parent`.
    pub fn unchanged(parent: &Snapshot) -> BTreeMap<String, String> {
        Self::default().summary(Some(parent), true)
    }

    pub fn summary(&self, parent: Option<&Snapshot>, keeps_rows: bool) -> BTreeMap<String, String> {
        let operation = match self.removed == Amounts::default() {
            _ if keeps_rows => "replace",
            true => "append",
            false => "overwrite",
        };
        let mut summary = BTreeMap::from([
            ("operation".to_owned(), operation.to_owned()),
            ("changed-partition-count".into(), self.partitions.len().to_string()),
            ("engine-name".into(), env!("CARGO_PKG_NAME").into()),
            ("engine-version".into(), env!("CARGO_PKG_VERSION").into()),
        ]);
        for (((what, gone), added), removed) in TOTALS.into_iter().zip(self.added).zip(self.removed) {
            let counts = [("added", added), (gone, removed)].into_iter().filter(|(_, count)| *count > 0);
            summary.extend(counts.map(|(how, count)| (format!("{how}-{what}"), count.to_string())));
            // A total that the parent lacks is unknown, and stays so.
            let key = format!("total-{what}");
            let before = parent.map_or(Some(0), |parent| parent.summary[&key].as_str()?.parse::<u64>().ok());
            let total = before.and_then(|before| before.checked_add(added)?.checked_sub(removed));
            summary.extend(total.map(|total| (key, total.to_string())));
        }
        summary
    }
}

fn add(sums: &mut Amounts, more: &Amounts) {
    for (sum, more) in sums.iter_mut().zip(more) {
        *sum = sum.saturating_add(*more);
    }
}
