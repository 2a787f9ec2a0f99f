//! The files that hold values of an erased column. One that cannot be looked into counts as holding them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::DataFileFormat;
use itertools::Itertools;
use roaring::{MultiOps, RoaringBitmap};
use serde_json::Value;

use super::fields::stored_fields;
use super::folders::{Folders, name_of};
use super::reach::{Content, FileIndex, Node, Reach, described_fields, summarized_fields};
use crate::error::{Error, Result};
use crate::evolve::model::{Erasure, HIGHEST_FIELD_ID, Lineage, Relatives, Strays, Transform};
use crate::exec::scan::{TableReader, has_ids, stored_ids};
use crate::progress::Reporter;
use crate::table::catalog::Table;
use crate::table::format::{CONCURRENT_READS, ContentFile, ParquetFile, Unlisted, blob_fields, read_unlisted};
use crate::table::io::{ListedFile, found};
use crate::table::metadata::TableMetadata;

/// The most snapshots that a row names.
const MOST_NAMED: usize = 5;

pub(super) struct Residue {
    pub strays: Strays,
    pub reached: RoaringBitmap,
    pub orphans: Vec<(ListedFile, Content)>,
    /// Whether the table has been partitioned by it, so that the names of folders have its values.
    pub names_folders: bool,
    /// Whether the table, or some file, knows of the column.
    is_known: bool,
}

/// One row of `column_residue`.
pub(crate) struct ResidueRow {
    pub location: String,
    pub content: &'static str,
    /// `None` if no snapshot reaches it.
    pub kept_by: Option<String>,
}

/// What one file has.
#[derive(Default)]
struct Finding {
    /// The fields that it has values of.
    field_ids: RoaringBitmap,
    /// The dropped fields that it calls like the column.
    strays: Vec<i32>,
    /// The other dropped columns that it has values of, and which may have been called so.
    forgotten: Vec<(i32, String)>,
    /// The fields below those of both kinds.
    below: Vec<i32>,
    /// Whether it holds the column, whatever that one's IDs are.
    holds: bool,
    /// For an orphan, the names of our data files that it lists, each with the newest field that it has bounds of.
    describes: Vec<(String, u32)>,
}

struct Inspector<'a> {
    reader: Arc<TableReader>,
    erasure: &'a Erasure,
    known_ids: HashSet<i32>,
    live_ids: HashSet<i32>,
    /// The fields that a live one has been. The lineage tells whose they are, whatever a file calls them.
    former_selves: HashSet<i32>,
    has_lost_schemas: bool,
    /// The dropped fields whose last names have expired, so that any may be the column.
    nameless_ids: RoaringBitmap,
    /// How the paths and summaries begin that have a partition value of the column.
    partition_prefixes: Vec<String>,
}

/// The fields whose values count as the column's.
struct Sought {
    ids: RoaringBitmap,
    strays: Strays,
    /// Whether the table, or a file that it reaches, knows of the column.
    is_known: bool,
}

impl Residue {
    pub async fn find(
        table: &Table,
        reach: &Reach,
        unreached: &[ListedFile],
        erasure: &Erasure,
        progress: &Reporter,
    ) -> Result<Self> {
        let residue = Box::pin(Self::search(table, reach, unreached, erasure, progress)).await?;
        if residue.is_known { Ok(residue) } else { Err(erasure.absence("look for", &residue.strays)) }
    }

    async fn search(
        table: &Table,
        reach: &Reach,
        unreached: &[ListedFile],
        erasure: &Erasure,
        progress: &Reporter,
    ) -> Result<Self> {
        let relatives = Lineage::of(table.metadata.definition())?.relatives();
        let inspector = Inspector::new(table, erasure, &relatives)?;
        let task = progress.start("Looking into files", reach.nodes().count() + unreached.len());
        let looks = reach.nodes().map(|(_, node)| inspector.reached(node)).collect_vec();
        let looks = stream::iter(looks).buffered(CONCURRENT_READS).inspect(|_| task.finish_file());
        let in_reached: Vec<_> = looks.try_collect().await?;
        let looks = unreached.iter().map(|file| inspector.orphan(file)).collect_vec();
        let looks = stream::iter(looks).buffered(CONCURRENT_READS).inspect(|_| task.finish_file());
        let in_orphans: Vec<_> = looks.try_collect().await?;

        // An orphan may be another table's, whose IDs mean something else.
        let Sought { ids: sought, strays, is_known } = inspector.sought(reach, &in_reached, &relatives);
        let is_known = is_known || in_orphans.iter().any(|(_, finding)| !finding.strays.is_empty());

        let holds = |finding: &Finding| finding.holds || !finding.field_ids.is_disjoint(&sought);
        // A run that never committed has described values under IDs that may since have gone to other columns.
        let orphans = unreached.iter().zip(&in_orphans);
        let holders: HashSet<_> =
            orphans.clone().filter(|(_, (_, it))| holds(it)).map(|(file, _)| name_of(&file.location)).collect();
        let is_successor = |(name, id): &(String, u32)| holders.contains(&**name) && Some(*id) > sought.min();
        let describes_one = |finding: &Finding| finding.describes.iter().any(is_successor);
        let orphans = orphans.filter(|(_, (_, finding))| holds(finding) || describes_one(finding));
        Ok(Self {
            reached: in_reached.iter().positions(holds).map(|index| index as FileIndex).collect(),
            orphans: orphans.map(|(file, (content, _))| (file.clone(), *content)).collect(),
            names_folders: !inspector.partition_prefixes.is_empty(),
            strays,
            is_known,
        })
    }

    /// The snapshots that reach one of the files.
    pub fn snapshots(&self, reach: &Reach) -> HashSet<i64> {
        let leads_to_one = |index: &FileIndex, below: &RoaringBitmap| {
            self.reached.contains(*index) || reach.node(*index).children.iter().any(|child| below.contains(*child))
        };
        let all = || reach.nodes().map(|(index, _)| index);
        let manifests: RoaringBitmap = all().filter(|index| leads_to_one(index, &self.reached)).collect();
        let holding = reach.roots().iter().filter(|(_, roots)| roots.iter().any(|root| leads_to_one(root, &manifests)));
        holding.map(|(id, _)| *id).collect()
    }
}

impl<'a> Inspector<'a> {
    fn new(table: &Table, erasure: &'a Erasure, relatives: &Relatives) -> Result<Self> {
        let definition = table.metadata.definition();
        let partitioning = definition.history.specs.iter().flat_map(|spec| &spec.fields);
        let by_column =
            partitioning.filter(|it| it.transform != Transform::Void && erasure.all_ids().contains(&it.source_id));
        let has_lost_schemas = definition.has_lost_schemas()?;
        let mut nameless_ids = RoaringBitmap::new();
        if has_lost_schemas {
            nameless_ids.insert_range(1..=definition.history.last_column_id.max(0) as u32);
            nameless_ids -= bitmap(definition.named_field_ids(relatives)?);
        }
        Ok(Self {
            reader: TableReader::new(table)?,
            known_ids: definition.known_field_ids()?,
            live_ids: definition.schema.fields().map(|field| field.id).collect(),
            former_selves: definition.schema.fields().flat_map(|field| relatives.family(field.id)).collect(),
            has_lost_schemas,
            nameless_ids,
            partition_prefixes: by_column.map(|field| format!("{}=", field.name)).collect(),
            erasure,
        })
    }

    /// The erasure's own fields, and those that the `findings` in the files of `reach` give cause to suspect.
    fn sought(&self, reach: &Reach, findings: &[Finding], relatives: &Relatives) -> Sought {
        let dropped_relatives = |id| relatives.family(id).into_iter().filter(|id| !self.live_ids.contains(id));
        let strays = findings.iter().flat_map(|it| it.strays.iter().copied()).unique().flat_map(dropped_relatives);
        let named = self.erasure.field_ids.iter().copied().chain(strays).collect_vec();
        let mut ids = bitmap(named.iter().copied().chain(self.erasure.all_ids()));

        let others = findings.iter().flat_map(|it| &it.forgotten).filter(|(id, _)| !ids.contains(*id as u32));
        let (other_ids, forgotten): (Vec<_>, BTreeSet<_>) = others.cloned().unzip();
        let below = findings.iter().flat_map(|it| it.below.iter().copied());
        ids |= bitmap(other_ids.into_iter().chain(below).unique().flat_map(dropped_relatives));

        // A data file tells what a nameless field is. Bounds and sketches outlast it, and tell nothing.
        let of_rows = reach.nodes().zip(findings).filter(|((_, node), _)| node.content <= Content::Deletes);
        let untold = &self.nameless_ids - of_rows.map(|(_, finding)| &finding.field_ids).union();
        let valued = findings.iter().map(|finding| &finding.field_ids).union();
        let has_nameless_values = self.has_lost_schemas.then(|| !valued.is_disjoint(&self.nameless_ids));
        let left_over = &untold & valued;
        let unknown = left_over.iter().map(|id| id as i32).filter(|id| !self.known_ids.contains(id));
        Sought {
            ids: ids | untold,
            is_known: !(named.is_empty() && left_over.is_empty()),
            strays: Strays {
                field_ids: named.into_iter().chain(unknown).unique().collect(),
                forgotten,
                has_nameless_values,
            },
        }
    }

    async fn reached(&self, node: &Node) -> Result<Finding> {
        let looked = match (node.entry.as_deref(), node.content) {
            (Some(entry), _) if entry.file_format == Some(DataFileFormat::Puffin) => Ok(Finding::default()),
            (Some(entry), _) => self.parquet(&node.location, node.size, Some(entry)).await,
            (None, Content::Statistics) if node.described.is_empty() => self.puffin(&node.location).await,
            _ => Ok(Finding::default()),
        };
        // A file that another engine has deleted holds nothing.
        let Some(finding) = found(or_holds(looked))? else { return Ok(Finding::default()) };
        Ok(Finding { field_ids: finding.field_ids | &node.described, ..finding })
    }

    async fn orphan(&self, ListedFile { location, size, .. }: &ListedFile) -> Result<(Content, Finding)> {
        let name = name_of(location);
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let of_rows = if has(&["delete"]) { Content::Deletes } else { Content::Data };
        let (content, looked) = match () {
            () if *size == 0 || name.ends_with(".crc") => (Content::Metadata, Ok(Finding::default())),
            () if has(&[".json"]) => (Content::Metadata, self.json(location).await),
            () if has(&[".stats", ".puffin"]) => (Content::Statistics, self.puffin(location).await),
            () if has(&[".avro"]) => self.avro(location).await,
            () if has(&[".parquet", ".orc", ".staged-"]) => (of_rows, self.parquet(location, *size, None).await),
            // Hive gives its files no extension.
            () => match self.parquet(location, *size, None).await {
                Err(Error::Damaged { .. }) => (Content::Metadata, Ok(Finding::default())),
                looked => (of_rows, looked),
            },
        };
        let mut finding = found(or_holds(looked))?.unwrap_or_default();
        // A conversion that never committed has described its values under an ID that the table has not given out.
        let last_id = self.reader.table.metadata.definition().history.last_column_id as u32;
        let is_unassigned = |id: u32| id > last_id && id <= HIGHEST_FIELD_ID as u32;
        finding.holds |= content > Content::Statistics && finding.field_ids.iter().any(is_unassigned);
        if self.partition_prefixes.iter().any(|prefix| location.contains(&format!("/{prefix}"))) {
            // Hadoop's checksum goes with its file.
            let checked = name.strip_prefix('.').and_then(|name| name.strip_suffix(".crc"));
            finding.holds |= match checked {
                Some(checked) => !self.reader.table.files.exists(&location.replace(name, checked)).await?,
                None => true,
            };
        }
        Ok((content, finding))
    }

    async fn parquet(&self, location: &str, size: u64, entry: Option<&ContentFile>) -> Result<Finding> {
        let parquet = ParquetFile::open(&self.reader.table.files, location, size, Default::default()).await?;
        let is_called = |name: &str| name.to_lowercase() == self.erasure.name().to_lowercase();
        let mut finding = Finding::default();
        let mapped = entry
            .filter(|_| !has_ids(parquet.fields()))
            .and_then(|it| stored_ids(&self.reader, it, parquet.fields()).ok());
        finding.field_ids.extend(mapped.iter().flatten().map(|id| *id as u32));
        for field in stored_fields(&parquet) {
            // A rewrite adds to the name of a dropped field. Release 0.1.0 left no name, once the schema had expired.
            let name = field.name.rsplit_once("_dropped_").map_or(&*field.name, |(name, _)| name);
            let is_nameless = name.is_empty() && field.id.is_some_and(|id| !self.known_ids.contains(&id));
            let is_live = match field.id {
                Some(id) => id > HIGHEST_FIELD_ID || self.live_ids.contains(&id),
                None => mapped.is_some() && self.erasure.is_live,
            };
            if !is_live && (is_nameless || is_called(name) && self.goes_by_name(field.id)) {
                finding.strays.extend(field.id);
                finding.holds |= field.has_values;
                finding.below.extend(&field.below);
            } else if let Some(id) = field.id.filter(|id| self.nameless_ids.contains(*id as u32))
                && field.has_values
                && field.parent_id.is_none_or(|id| self.live_ids.contains(&id))
            {
                finding.forgotten.push((id, name.into()));
                finding.below.extend(&field.below);
            }
            finding.field_ids.extend(field.id.filter(|_| field.has_values).map(|id| id as u32));
        }
        Ok(finding)
    }

    /// Whether the table's schemas may fail to tell that this field has had the column's name.
    fn goes_by_name(&self, id: Option<i32>) -> bool {
        id.is_none_or(|id| self.has_lost_schemas && !self.former_selves.contains(&id))
    }

    async fn puffin(&self, location: &str) -> Result<Finding> {
        let ids = blob_fields(&self.reader.table.files, location).await?;
        Ok(Finding { field_ids: bitmap(ids), ..Finding::default() })
    }

    async fn avro(&self, location: &str) -> (Content, Result<Finding>) {
        let definition = self.reader.table.metadata.definition();
        match read_unlisted(&self.reader.table, location).await {
            Ok(Unlisted::List(listed)) => {
                let field_ids = summarized_fields(definition, &listed);
                (Content::ManifestList, Ok(Finding { field_ids, ..Finding::default() }))
            }
            Ok(Unlisted::Manifest(it)) => (Content::Manifest, Ok(self.entries(&[it.files, it.deleted].concat()))),
            Err(error) => (Content::Data, Err(error)),
        }
    }

    fn entries(&self, files: &[ContentFile]) -> Finding {
        let metadata = &self.reader.table.metadata;
        let mark = metadata.own_mark();
        let newest_bounded = |file: &ContentFile| {
            let id = file.stats.bounded_ids().filter(|id| *id <= HIGHEST_FIELD_ID).max()?;
            Some((name_of(&file.file_path).to_owned(), id as u32))
        };
        Finding {
            field_ids: described_fields(metadata.definition(), files),
            describes: files.iter().filter(|file| file.file_path.contains(&mark)).filter_map(newest_bounded).collect(),
            ..Finding::default()
        }
    }

    /// A rewrite's checkpoint has entries. A metadata file may have partitions in its summaries, and an expiry's list in its paths.
    async fn json(&self, location: &str) -> Result<Finding> {
        let table = &self.reader.table;
        let is_checkpoint = location.rsplit('/').nth(1).is_some_and(|folder| folder.starts_with("rewrite-"));
        if !is_checkpoint && self.partition_prefixes.is_empty() {
            return Ok(Finding::default());
        }
        let mut bytes = table.files.read(location).await?;
        if is_checkpoint {
            let files = serde_json::from_slice::<Value>(&bytes)
                .and_then(|mut it| serde_json::from_value(it["result"]["files"].take()));
            let files: Vec<ContentFile> =
                files.map_err(|fault| Error::Damaged { location: location.into(), message: fault.to_string() })?;
            return Ok(self.entries(&files));
        } else if name_of(location).contains(".metadata.json") {
            bytes = TableMetadata::parse(location, bytes)?.to_json().concat().into();
        }
        let text = String::from_utf8_lossy(&bytes);
        let mentions =
            |prefix: &String| ["/", "\"partitions."].iter().any(|start| text.contains(&format!("{start}{prefix}")));
        Ok(Finding { holds: self.partition_prefixes.iter().any(mentions), ..Finding::default() })
    }
}

fn bitmap(field_ids: impl IntoIterator<Item = i32>) -> RoaringBitmap {
    field_ids.into_iter().map(|id| id as u32).collect()
}

fn or_holds(looked: Result<Finding>) -> Result<Finding> {
    match looked {
        Err(Error::Damaged { .. }) => Ok(Finding { holds: true, ..Finding::default() }),
        looked => looked,
    }
}

/// It opens files only if some schemas have expired.
pub(crate) async fn strays(table: &Table, erasure: &Erasure, progress: &Reporter) -> Result<Strays> {
    if !table.metadata.definition().has_lost_schemas()? {
        return Ok(Strays::default());
    }
    let reach = Reach::read(table, true, progress).await?;
    Ok(Residue::search(table, &reach, &[], erasure, progress).await?.strays)
}

/// The files that hold the column, each with what keeps it.
pub(crate) async fn residue_rows(table: &Table, erasure: &Erasure, progress: &Reporter) -> Result<Vec<ResidueRow>> {
    let mut reach = Reach::read(table, true, progress).await?;
    reach.check_whole(&table.metadata.refs()?.values().map(|it| it.snapshot_id).collect_vec())?;
    let unreached = Folders::of(table)?.unreached(&mut reach).await?;
    let residue = Residue::find(table, &reach, &unreached, erasure, progress).await?;

    let mut keepers = HashMap::<FileIndex, Vec<String>>::new();
    for (name, reference) in table.metadata.refs()? {
        for index in reach.reached([reference.snapshot_id]) & &residue.reached {
            keepers.entry(index).or_default().push(format!("{} {name}", reference.kind().noun()));
        }
    }
    for (index, ids) in first_snapshots(&reach) {
        let named = ids.iter().take(MOST_NAMED).map(|id| format!("snapshot {id}"));
        if residue.reached.contains(index) {
            keepers.entry(index).or_default().extend(named.chain((ids.len() > MOST_NAMED).then(|| "..".into())));
        }
    }
    let reached = residue.reached.iter().map(|index| {
        let Node { location, content, .. } = reach.node(index);
        (*content, location.clone(), keepers.get(&index).map(|keepers| keepers.join(", ")))
    });
    let orphans = residue.orphans.into_iter().map(|(file, content)| (content, file.location, None));
    let rows = reached.chain(orphans).sorted();
    Ok(rows.map(|(content, location, kept_by)| ResidueRow { location, content: content.name(), kept_by }).collect())
}

/// For each file, the first snapshots that reach it: one more than a row names, if there are so many.
fn first_snapshots(reach: &Reach) -> HashMap<FileIndex, Vec<i64>> {
    let mut found = HashMap::<_, Vec<_>>::new();
    for (id, roots) in reach.roots() {
        let mut open = roots.clone();
        while let Some(index) = open.pop() {
            let ids = found.entry(index).or_default();
            if ids.len() <= MOST_NAMED && ids.last() != Some(id) {
                ids.push(*id);
                open.extend(&reach.node(index).children);
            }
        }
    }
    found
}
