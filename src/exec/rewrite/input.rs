//! One open data file, and the work that the rewrite has for it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::parquet::schema::types::Type as ParquetType;
use futures::stream::BoxStream;
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use super::patch::Recovered;
use super::setup::Setup;
use crate::error::{Error, Result};
use crate::evolve::model::{Assignment, Cause, Column, Failure, Rows, Standing, StepIndex, Transform};
use crate::exec::scan::{Deletes, FileScanTask, ScanRequest, has_ids, open, stored_ids};
use crate::exec::write::storable;
use crate::table::format::{ContentFile, ParquetFile};

/// The rows in a batch. More would leave the processor's cache.
pub(super) const BATCH_ROWS: usize = 8192;

pub(super) struct InputFile {
    pub setup: Arc<Setup>,
    pub scan: Arc<FileScanTask>,
    pub parquet: ParquetFile,
    /// The fields that it has values of, in a column or in its partition.
    pub stored: HashSet<i32>,
    /// The indexes of the rewrite's assignments that its rows need.
    pub assignments: Vec<usize>,
    /// Whether its late values are from before the oldest record that the lineage keeps.
    pub is_forgotten: bool,
    /// The late values that its rows get from other files.
    pub recovered: Recovered,
    /// The positions of the only rows to read.
    pub only: Option<Arc<RoaringTreemap>>,
    deleted: OnceCell<Arc<RoaringTreemap>>,
}

impl InputFile {
    /// Opens the file, with the assignments that give the `wanted` fields their values.
    pub async fn open(setup: &Arc<Setup>, scan: Arc<FileScanTask>, wanted: &HashSet<i32>) -> Result<Self> {
        let parquet = open(&setup.reader, &scan.file, Default::default()).await?;
        let stored = stored_fields(setup, &scan.file, &parquet)?;
        let (assignments, is_forgotten) = needed_assignments(setup, &stored, wanted);
        Ok(Self {
            setup: setup.clone(),
            scan,
            parquet,
            stored,
            assignments,
            is_forgotten,
            recovered: Recovered::default(),
            only: None,
            deleted: OnceCell::new(),
        })
    }

    /// The failure of a stored `USING` that the file needs, and that is refused.
    pub fn refusal(&self) -> Option<Failure> {
        self.assignments.iter().find_map(|index| {
            let cause = Cause::Refused(self.setup.compiled(*index).err()?.to_string());
            let Assignment { step, bound, .. } = self.setup.assignment(*index);
            Some(Failure { step: *step, field_id: bound.field.id, inputs: String::new(), cause, branch: String::new() })
        })
    }

    pub fn file(&self) -> &ContentFile {
        &self.scan.file
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.assignments.iter().map(|index| self.setup.assignment(*index))
    }

    /// The steps that rewrite the file whatever its rows are.
    pub fn certain_steps(&self) -> BTreeSet<StepIndex> {
        let is_certain = |Assignment { rows, bound, .. }: &&Assignment| {
            let has_parent = self.setup.parent(bound.field.id).is_none_or(|parent| self.stored.contains(&parent));
            let is_absent = has_parent && !self.stored.contains(&bound.field.id);
            match rows {
                Rows::All => true,
                Rows::Late(_) => is_absent,
                Rows::WithoutValueBeside(_) => false,
                // Java fails on a file that lacks a required column, even if all its rows are deleted.
                Rows::WithoutValue => is_absent && bound.field.initial_default.is_none(),
            }
        };
        let sources = self.partition_sources().flat_map(|id| self.setup.union.ancestry(id).unwrap_or_default());
        let held: HashSet<_> = sources.map(|field| field.id).chain(self.stored.iter().copied()).collect();
        let purges = self.setup.rewrite.purged.iter().filter(|(id, _)| held.contains(id)).map(|(_, step)| *step);
        let patch = self.setup.rewrite.catch_up_step.filter(|_| self.recovered.rows > 0);
        let assignments = self.assignments().filter(is_certain).filter_map(|assignment| assignment.step);
        assignments.chain(purges).chain(patch).collect()
    }

    /// Whether a step of the statement's own has to look at the rows.
    pub fn has_assignments(&self) -> bool {
        self.assignments().any(|assignment| assignment.step.is_some())
    }

    /// The fields that get values.
    pub fn given(&self) -> impl Iterator<Item = i32> {
        self.assignments().map(|assignment| assignment.bound.field.id).chain(self.recovered.field_ids())
    }

    /// Those, with all below them.
    pub fn assigned(&self) -> BTreeSet<i32> {
        let given: HashSet<_> = self.given().collect();
        let fields = self.setup.union.fields().filter(|field| given.contains(&field.id));
        fields.flat_map(Column::walk).map(|field| field.id).collect()
    }

    /// Whether its partition values no longer describe its rows, or tell of a field that is gone.
    pub fn needs_new_layout(&self) -> bool {
        let assigned = self.assigned();
        self.partition_sources().any(|id| assigned.contains(&id) || !self.setup.live.contains(&id))
    }

    fn partition_sources(&self) -> impl Iterator<Item = i32> {
        let fields = self.setup.reader.partition(self.file()).map(|(field, _)| field);
        fields.filter(|field| field.transform != Transform::Void).map(|field| field.source_id)
    }

    /// Tells whether a top-level column gets values or loses a field.
    pub fn changes(&self) -> impl Fn(&Column) -> bool {
        let given: HashSet<_> = self.given().collect();
        move |column| {
            let is_purged = |id: i32| self.setup.rewrite.purged.contains_key(&id) && self.stored.contains(&id);
            column.walk().any(|field| is_purged(field.id) || given.contains(&field.id))
                || self.has_purged_under(column.id)
        }
    }

    /// Whether the file's top-level column with this ID has a purged field. No schema need know of either.
    pub fn has_purged_under(&self, id: i32) -> bool {
        let purged = &self.setup.rewrite.purged;
        let columns = self.parquet.metadata().file_metadata().schema_descr().root_schema().get_fields();
        !purged.is_empty() && columns.iter().any(|column| id_of(column) == Some(id) && has_any(column, purged))
    }

    /// Whether its column chunks can go into the new file as they are. With most rows deleted, they are not worth it.
    pub async fn can_be_copied(&self) -> Result<bool> {
        // Without IDs none is found. And a file whose every column is purged would lose its rows with them.
        let fields = self.parquet.metadata().file_metadata().schema_descr().root_schema().get_fields();
        let keeps_a_column = fields.iter().filter_map(|field| id_of(field)).any(|id| self.setup.live.contains(&id));
        let gets_a_column = has_ids(self.parquet.fields()) && self.has_assignments();
        let is_mostly_deleted = self.deleted().await?.len() > self.parquet.rows() / 2;
        Ok((keeps_a_column || gets_a_column) && !self.needs_new_layout() && !is_mostly_deleted)
    }

    /// The positions of its deleted rows. They are found once, however often it is read.
    pub async fn deleted(&self) -> Result<&Arc<RoaringTreemap>> {
        let find = async || Ok(self.scan.deleted_positions(&self.setup.reader, &self.parquet).await?.into());
        self.deleted.get_or_try_init(find).await
    }

    pub fn row_groups(&self) -> Range<usize> {
        0..self.parquet.metadata().num_row_groups()
    }

    /// The folders for a file that has the same partition, each with a slash. An imported file's may not be the table's.
    pub fn partition_folders(&self) -> String {
        let data = self.setup.table().metadata.data_folder();
        let within = self.file().file_path.strip_prefix(&data).filter(|rest| rest.starts_with('/')).unwrap_or_default();
        within.split_inclusive('/').filter(|name| name.ends_with('/') && name.contains('=')).collect()
    }

    /// `new`, as a file that has this one's rows in the same partition and order.
    pub fn succeeded_by(&self, new: ContentFile) -> ContentFile {
        let ContentFile { spec_id, partition, sort_order_id, .. } = self.file();
        let is_sorted = *sort_order_id == Some(self.setup.table().metadata.sort_order_id());
        let sort_order_id = if is_sorted && self.setup.keeps_order(&self.assigned()) { *sort_order_id } else { None };
        ContentFile { spec_id: *spec_id, partition: partition.clone(), sort_order_id, ..new }
    }

    pub fn refuse_unwritable(&self, columns: &[Column]) -> Result<()> {
        let is_lost =
            |field: &&Column| !field.ty.is_nested() && self.stored.contains(&field.id) && storable(field).is_none();
        match columns.iter().flat_map(Column::walk).find(is_lost) {
            None => Ok(()),
            Some(field) => Err(Error::Unsupported(format!(
                "Cannot rewrite {}: it is mostly deleted, or has a new partition or no field IDs, so its {} values \
                 would have to be written anew, which is not supported. Compact the table with another engine first.",
                self.file().file_path,
                field.ty
            ))),
        }
    }

    pub fn request(&self, columns: Vec<Column>) -> ScanRequest {
        let mut request = ScanRequest::unfiltered(self.setup.reader.clone(), columns.into(), BATCH_ROWS);
        request.only = self.only.clone();
        request
    }

    pub async fn read(
        &self,
        request: &ScanRequest,
        groups: Range<usize>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let scan = FileScanTask { file: self.file().clone(), deletes: Deletes::found(self.deleted().await?.clone()) };
        request.read_row_groups(&scan, self.parquet.clone(), groups).await
    }
}

/// The fields that a file has values of, in a column or in its partition.
pub(super) fn stored_fields(setup: &Setup, file: &ContentFile, parquet: &ParquetFile) -> Result<HashSet<i32>> {
    let mut stored = stored_ids(&setup.reader, file, parquet.fields())?;
    let by_partition = setup.reader.partition(file).filter(|(field, _)| field.transform == Transform::Identity);
    let ancestries = by_partition.flat_map(|(field, _)| setup.union.ancestry(field.source_id).unwrap_or_default());
    stored.extend(ancestries.map(|field| field.id));
    Ok(stored)
}

/// The indexes of the assignments that a file needs, and whether the lineage has forgotten some of them.
fn needed_assignments(setup: &Setup, stored: &HashSet<i32>, wanted: &HashSet<i32>) -> (Vec<usize>, bool) {
    let lineage = &setup.rewrite.lineage;
    let mut standing = lineage.standing(stored, lineage.records.len());
    let mut is_forgotten = false;
    // The standing of a field names the records of its sources too, so those are not asked about again.
    let mut places = BTreeSet::new();
    let mut sources = HashSet::new();
    let mut inputs = HashSet::new();
    let mut needed = vec![];
    // Backwards, since a dropped field is only worked out for an assignment that reads it.
    for (index, Assignment { rows, bound, .. }) in setup.assignments().rev() {
        let id = bound.field.id;
        let is_wanted = wanted.contains(&id) || inputs.contains(&id);
        let is_needed = match rows {
            Rows::Late(place) => {
                match is_wanted.then(|| standing.of(id)) {
                    Some(Standing::Late(late)) => places.extend(late),
                    Some(Standing::Forgotten(late)) => {
                        places.extend(late);
                        is_forgotten = true;
                    }
                    _ => {}
                }
                places.contains(place)
            }
            Rows::WithoutValueBeside(ids) if !ids.iter().any(|id| stored.contains(id)) => false,
            _ => is_wanted || sources.contains(&id),
        };
        if is_needed {
            needed.push(index);
            if matches!(rows, Rows::Late(_)) { &mut sources } else { &mut inputs }.extend(setup.inputs(index));
        }
    }
    needed.reverse();
    (needed, is_forgotten)
}

/// Whether the field, or one below it, has one of these IDs.
fn has_any(field: &ParquetType, ids: &BTreeMap<i32, StepIndex>) -> bool {
    id_of(field).is_some_and(|id| ids.contains_key(&id))
        || field.is_group() && field.get_fields().iter().any(|child| has_any(child, ids))
}

pub(super) fn id_of(field: &ParquetType) -> Option<i32> {
    let info = field.get_basic_info();
    info.has_id().then(|| info.id())
}
