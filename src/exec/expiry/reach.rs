//! The files that each snapshot reaches: its statistics, its manifest list, the manifests, and their live files.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, stream};
use iceberg::spec::{DataContentType, ManifestFile};
use indexmap::IndexMap;
use itertools::Itertools;
use roaring::RoaringBitmap;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Transform};
use crate::progress::Reporter;
use crate::table::catalog::Table;
use crate::table::format::{CONCURRENT_READS, ContentFile, Literal, Manifest, manifests};
use crate::table::io::in_parallel;

/// A file's place in a [`Reach`].
pub(super) type FileIndex = u32;

/// What a file is to its table. An expiry deletes them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    Data,
    Deletes,
    Statistics,
    Manifest,
    ManifestList,
    Metadata,
}

pub(super) struct Reach {
    /// By the identity of their locations.
    files: IndexMap<String, Node>,
    /// The files that each snapshot names itself.
    roots: IndexMap<i64, Vec<FileIndex>>,
    /// The snapshots whose manifest lists could not be read.
    faults: HashMap<i64, Error>,
}

pub(super) struct Node {
    pub location: String,
    pub content: Content,
    pub size: u64,
    pub children: Vec<FileIndex>,
    /// The fields of which bounds or partition values are in it or, for a data or delete file, in its entry.
    pub described: RoaringBitmap,
    /// Its entry without the statistics, if it is a data or delete file and the values were asked for.
    pub entry: Option<Box<ContentFile>>,
    pub listed: Option<Box<ManifestFile>>,
    fault: Option<Box<Error>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StatisticsFile {
    snapshot_id: i64,
    statistics_path: String,
    file_size_in_bytes: u64,
}

impl Content {
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Deletes => "deletes",
            Self::Statistics => "statistics",
            Self::Manifest => "manifest",
            Self::ManifestList => "manifest_list",
            Self::Metadata => "metadata",
        }
    }
}

impl Reach {
    /// Reads every manifest list and manifest once. `with_values` is whether to note the fields that they describe.
    pub async fn read(table: &Table, with_values: bool, progress: &Reporter) -> Result<Self> {
        let mut reach = Self { files: IndexMap::new(), roots: IndexMap::new(), faults: HashMap::new() };
        reach.read_lists(table, progress).await?;
        reach.read_manifests(table, with_values, progress).await?;
        let sources = table.metadata.definition().history.specs.iter().flat_map(|spec| &spec.fields);
        let sources: RoaringBitmap = sources.map(|field| field.source_id as u32).collect();
        for (key, described) in [("statistics", RoaringBitmap::new()), ("partition-statistics", sources)] {
            for file in table.metadata.get::<Vec<StatisticsFile>>(key)?.unwrap_or_default() {
                let index = reach.add(table, &file.statistics_path, Content::Statistics, file.file_size_in_bytes)?;
                reach.files[index as usize].described |= &described;
                reach.roots.entry(file.snapshot_id).and_modify(|roots| roots.push(index));
            }
        }
        Ok(reach)
    }

    async fn read_lists(&mut self, table: &Table, progress: &Reporter) -> Result<()> {
        let snapshots = table.metadata.snapshots()?;
        let task = progress.start("Reading manifest lists", snapshots.len());
        let reads = snapshots.values().cloned().map(|snapshot| {
            let table = table.clone();
            async move {
                let shared = snapshot.clone();
                (snapshot, in_parallel(async move { manifests(&table, &shared).await }).await)
            }
        });
        let mut lists = stream::iter(reads.collect_vec()).buffered(CONCURRENT_READS);
        // Most entries are in many lists.
        let mut seen = HashMap::<String, FileIndex>::new();
        while let Some((snapshot, listed)) = lists.next().await {
            let listed = listed.unwrap_or_else(|fault| {
                self.faults.insert(snapshot.snapshot_id, fault);
                vec![]
            });
            let described = summarized_fields(table.metadata.definition(), &listed);
            let mut children = vec![];
            for listed in listed {
                if let Some(index) = seen.get(&listed.manifest_path) {
                    children.push(*index);
                    continue;
                }
                let index =
                    self.add(table, &listed.manifest_path, Content::Manifest, listed.manifest_length.unsigned_abs())?;
                seen.insert(listed.manifest_path.clone(), index);
                self.files[index as usize].listed = Some(listed.into());
                children.push(index);
            }
            if let Some(location) = &snapshot.manifest_list {
                let index = self.add(table, location, Content::ManifestList, 0)?;
                let list = &mut self.files[index as usize];
                list.described = described;
                list.children = std::mem::replace(&mut children, vec![index]);
            }
            self.roots.insert(snapshot.snapshot_id, children);
            task.finish_file();
        }
        Ok(())
    }

    async fn read_manifests(&mut self, table: &Table, with_values: bool, progress: &Reporter) -> Result<()> {
        let listed = self.files.values().enumerate().filter_map(|(index, node)| Some((index, node.listed.clone()?)));
        let reads = listed.map(|(index, listed)| {
            let table = table.clone();
            let read = async move {
                if with_values {
                    Manifest::read_whole(&table, &listed).await
                } else {
                    Manifest::read(&table, &listed, &BTreeSet::new()).await
                }
            };
            async move { (index, in_parallel(read).await) }
        });
        let reads = reads.collect_vec();
        let task = progress.start("Reading manifests", reads.len());
        let definition = table.metadata.definition();
        let mut read = stream::iter(reads).buffered(CONCURRENT_READS);
        while let Some((index, manifest)) = read.next().await {
            task.finish_file();
            let Ok(manifest) = manifest.map_err(|fault| self.files[index].fault = Some(fault.into())) else { continue };
            if with_values {
                self.files[index].described =
                    described_fields(definition, manifest.files.iter().chain(&manifest.deleted));
            }
            for file in manifest.files {
                let content = if file.content == DataContentType::Data { Content::Data } else { Content::Deletes };
                let child = self.add(table, &file.file_path, content, file.file_size_in_bytes)?;
                self.files[index].children.push(child);
                let node = &mut self.files[child as usize];
                if with_values && node.entry.is_none() {
                    node.described = described_fields(definition, [&file]);
                    node.entry = Some(ContentFile { stats: Default::default(), split_offsets: vec![], ..file }.into());
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, table: &Table, location: &str, content: Content, size: u64) -> Result<FileIndex> {
        let entry = self.files.entry(table.files.identity(location)?);
        let index = entry.index() as FileIndex;
        entry.or_insert_with(|| Node {
            location: location.into(),
            content,
            size,
            children: vec![],
            described: RoaringBitmap::new(),
            entry: None,
            listed: None,
            fault: None,
        });
        Ok(index)
    }

    pub fn node(&self, index: FileIndex) -> &Node {
        &self.files[index as usize]
    }

    /// No metadata has the size of a manifest list.
    pub fn note_size(&mut self, index: FileIndex, size: u64) {
        self.files[index as usize].size = size;
    }

    pub fn nodes(&self) -> impl Iterator<Item = (FileIndex, &Node)> {
        (0..).zip(self.files.values())
    }

    pub fn find(&self, identity: &str) -> Option<FileIndex> {
        self.files.get_index_of(identity).map(|index| index as FileIndex)
    }

    pub fn roots(&self) -> &IndexMap<i64, Vec<FileIndex>> {
        &self.roots
    }

    /// The files that these snapshots reach, as far as they could be read.
    pub fn reached(&self, snapshot_ids: impl IntoIterator<Item = i64>) -> RoaringBitmap {
        let mut reached = RoaringBitmap::new();
        let mut open = vec![];
        for roots in snapshot_ids.into_iter().filter_map(|id| self.roots.get(&id)) {
            open.extend(roots);
            while let Some(index) = open.pop() {
                if reached.insert(index) {
                    open.extend(&self.node(index).children);
                }
            }
        }
        reached
    }

    /// Fails unless all that the `kept` snapshots reach is known. Of the others, files may have been deleted already.
    pub fn check_whole(&self, kept: &[i64]) -> Result<()> {
        let reached = self.reached(kept.iter().copied());
        let of_lists = self.faults.iter().map(|(id, fault)| (kept.contains(id), fault));
        let of_manifests =
            self.nodes().filter_map(|(index, node)| Some((reached.contains(index), node.fault.as_deref()?)));
        match of_lists.chain(of_manifests).find(|(is_kept, fault)| *is_kept || !matches!(fault, Error::NotFound(_))) {
            Some((_, fault)) => Err(fault.clone().after("So it is not known which files the table's snapshots use.")),
            None => Ok(()),
        }
    }
}

/// The fields of which these entries have bounds or partition values.
pub(super) fn described_fields<'a>(
    table: &Definition,
    files: impl IntoIterator<Item = &'a ContentFile>,
) -> RoaringBitmap {
    let mut ids = RoaringBitmap::new();
    for file in files {
        ids.extend(file.stats.bounded_ids().map(|id| id as u32));
        ids |= partition_sources(table, file.spec_id, file.partition.iter().map(|value| *value != Literal::Null));
    }
    ids
}

/// The fields of which a manifest list has the range of partition values.
pub(super) fn summarized_fields(table: &Definition, listed: &[ManifestFile]) -> RoaringBitmap {
    let mut ids = RoaringBitmap::new();
    for manifest in listed {
        let has_values = manifest.partitions.iter().flatten().map(|summary| summary.lower_bound.is_some());
        ids |= partition_sources(table, manifest.partition_spec_id, has_values);
    }
    ids
}

/// The sources of those partition fields that have values. If the spec has been removed, they may be any field.
fn partition_sources(table: &Definition, spec_id: i32, mut has_values: impl Iterator<Item = bool>) -> RoaringBitmap {
    let Some(spec) = table.history.specs.iter().find(|spec| spec.id == spec_id) else {
        return if has_values.contains(&true) {
            (0..=table.history.last_column_id as u32).collect()
        } else {
            RoaringBitmap::new()
        };
    };
    let valued = spec.fields.iter().zip(has_values).filter(|(field, has)| *has && field.transform != Transform::Void);
    valued.map(|(field, _)| field.source_id as u32).collect()
}
