//! Matching delete files with the data files that they apply to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::TryStreamExt;
use iceberg::spec::{DataContentType, DataFileFormat, ManifestContentType, ManifestFile};
use itertools::Itertools;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::delete_files::{EqualityDeletes, read_positions, shared_positions};
use super::reader::TableReader;
use crate::error::Result;
use crate::evolve::model::Transform;
use crate::table::format::{ContentFile, Literal, PATH_ID, live_files};

/// A partition of a spec, or `None` for the whole table.
type Scope = Option<(i32, Vec<Literal>)>;

/// Splits a snapshot's manifests into those of data and those of deletes, and drops those without live files.
pub(crate) fn by_content(manifests: Vec<ManifestFile>) -> (Vec<ManifestFile>, Vec<ManifestFile>) {
    let live = manifests.into_iter().filter(|manifest| live_files(manifest) != Some(0));
    live.partition(|manifest| manifest.content == ManifestContentType::Data)
}

/// The delete files that these manifests list.
pub(crate) async fn list_deletes(reader: &Arc<TableReader>, manifests: Vec<ManifestFile>) -> Result<Vec<ContentFile>> {
    reader.map_manifests(manifests, BTreeSet::from([PATH_ID]), |manifest| Ok(manifest.files)).try_concat().await
}

/// The delete files of a snapshot.
#[derive(Debug, Default)]
pub(crate) struct DeleteIndex {
    /// Position deletes by the location of the one data file that they are for.
    by_file: HashMap<String, Vec<Arc<ContentFile>>>,
    by_partition: HashMap<Scope, Arc<[ContentFile]>>,
    equality: HashMap<Scope, Vec<Arc<EqualityDeletes>>>,
}

impl DeleteIndex {
    pub fn new(reader: &TableReader, files: Vec<ContentFile>) -> Self {
        let mut index = Self::default();
        let mut by_partition = HashMap::<_, Vec<_>>::new();
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for file in files {
            if file.content == DataContentType::EqualityDeletes {
                let is_global = reader.partition(&file).all(|(field, _)| field.transform == Transform::Void);
                let ids: Vec<i32> = file.equality_ids.iter().copied().sorted().collect();
                let scope = if is_global { None } else { scope(&file) };
                by_key.entry((scope, ids)).or_default().push(file);
            } else if let Some(location) = only_target(&file) {
                index.by_file.entry(location).or_default().push(file.into());
            } else {
                by_partition.entry(scope(&file)).or_default().push(file);
            }
        }
        for (scope, mut files) in by_partition {
            files.sort_by_key(|file| file.sequence_number);
            index.by_partition.insert(scope, files.into());
        }
        for ((scope, ids), files) in by_key {
            index.equality.entry(scope).or_default().push(EqualityDeletes::new(ids, files).into());
        }
        index
    }

    pub fn for_file(&self, file: &ContentFile) -> Deletes {
        if self.by_file.is_empty() && self.by_partition.is_empty() && self.equality.is_empty() {
            return Deletes::default();
        }
        let scope = scope(file);
        let applies = |deletes: &ContentFile| deletes.sequence_number >= file.sequence_number;
        let own = self.by_file.get(&file.file_path).into_iter().flatten().filter(|deletes| applies(deletes));
        let (vectors, own): (Vec<_>, _) = own.cloned().partition(|own| own.file_format == Some(DataFileFormat::Puffin));
        let shared = self.by_partition.get(&scope).filter(|shared| shared.last().is_some_and(applies)).cloned();
        let equality = [&None, &scope].into_iter().filter_map(|scope| self.equality.get(scope)).flatten();
        let equality = equality.filter(|deletes| deletes.newest > file.sequence_number).cloned().collect();
        // A deletion vector holds all earlier deletes of its file.
        if vectors.is_empty() {
            Deletes { own, shared, equality, found: None }
        } else {
            Deletes { own: vectors, shared: None, equality, found: None }
        }
    }
}

fn scope(file: &ContentFile) -> Scope {
    Some((file.spec_id, file.partition.clone()))
}

/// The data file that position deletes are for, if they are all for one.
fn only_target(file: &ContentFile) -> Option<String> {
    let from_bounds = || {
        let stats = file.stats.get(PATH_ID).filter(|stats| stats.lower == stats.upper)?;
        String::from_utf8(stats.lower?.into()).ok()
    };
    file.referenced_data_file.clone().or_else(from_bounds)
}

/// The delete files that may hold rows of one data file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deletes {
    own: Vec<Arc<ContentFile>>,
    /// The position deletes of the data file's partition, oldest first.
    shared: Option<Arc<[ContentFile]>>,
    pub(super) equality: Vec<Arc<EqualityDeletes>>,
    /// The deleted positions, if this process has read the delete files already. They take the place of those.
    #[serde(skip)]
    found: Option<Arc<RoaringTreemap>>,
}

impl Deletes {
    pub fn found(positions: Arc<RoaringTreemap>) -> Self {
        Self { found: Some(positions), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.shared.is_none() && self.equality.is_empty() && self.found.is_none()
    }

    /// The delete files that apply to `file`.
    pub fn files(&self, file: &ContentFile) -> impl Iterator<Item = &ContentFile> {
        let written = file.sequence_number;
        let shared = self.shared.as_deref().unwrap_or_default().iter().filter(move |it| it.sequence_number >= written);
        let equality =
            self.equality.iter().flat_map(|group| &group.files).filter(move |it| it.sequence_number > written);
        self.own.iter().map(|own| &**own).chain(shared).chain(equality)
    }

    /// The rows of `file` that are deleted by position.
    pub async fn positions(&self, reader: &TableReader, file: &ContentFile) -> Result<RoaringTreemap> {
        let mut positions = self.found.as_deref().cloned().unwrap_or_default();
        for own in &self.own {
            positions |= read_positions(reader, own).await?.remove(&file.file_path).unwrap_or_default();
        }
        for shared in self.shared.as_deref().unwrap_or_default() {
            if shared.sequence_number >= file.sequence_number
                && let Some(more) = shared_positions(reader, shared).await?.get(&file.file_path)
            {
                positions |= more;
            }
        }
        Ok(positions)
    }
}

#[cfg(test)]
mod tests {
    use iceberg::spec::{DataContentType, DataFileFormat};

    use super::super::rows::FileScanTask;
    use super::*;
    use crate::table::format::{ColumnStats, Literal};

    #[test]
    fn a_task_with_every_kind_of_delete_and_value_survives_json() {
        let partition = vec![
            Literal::Null,
            Literal::Boolean(true),
            Literal::Long(i64::MIN),
            Literal::double(f64::NAN),
            Literal::Decimal(i128::MIN),
            Literal::Bytes(vec![0, 255]),
        ];
        let mut file = ContentFile { partition, file_format: Some(DataFileFormat::Parquet), ..Default::default() };
        file.stats = [(3, ColumnStats { lower: Some([255]), ..ColumnStats::default() })].into_iter().collect();
        file.first_row_id = Some(7);
        file.record_count = u64::MAX;
        let of =
            |content| ContentFile { content, content_offset: Some(4), content_size_in_bytes: Some(40), ..file.clone() };
        let deletes = Deletes {
            own: vec![of(DataContentType::PositionDeletes).into()],
            shared: Some([of(DataContentType::PositionDeletes)].into()),
            equality: vec![EqualityDeletes::new(vec![3], vec![of(DataContentType::EqualityDeletes)]).into()],
            found: None,
        };
        let task = FileScanTask { file, deletes };
        assert_eq!(serde_json::from_str::<FileScanTask>(&serde_json::to_string(&task).unwrap()).unwrap(), task);
    }
}
