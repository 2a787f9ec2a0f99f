//! Giving late values to rows that another engine has written again without them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::internal_datafusion_err;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::fields::{column_at, field_at, replace, scatter};
use super::input::InputFile;
use super::pass::{Output, Pass};
use super::setup::Setup;
use super::union::{reshape, route};
use crate::error::Result;
use crate::evolve::model::{Column, RewriteStats};
use crate::exec::scan::{Deletes, FileScanTask, position_column};
use crate::progress::FileProgress;
use crate::table::format::{CONCURRENT_READS, ContentFile, FieldIndex, FieldPath, arrow_type, column_type};

/// Where the late values of one file's rows are.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Patch {
    pub(super) donors: Vec<Donor>,
    /// By position. Of two for one row and field, the later counts.
    pub(super) placements: Vec<Placement>,
}

/// A late file that has left the table, and the fields that it gives values to.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Donor {
    pub file: ContentFile,
    pub field_ids: Vec<i32>,
}

/// One row, and the row of a late file that it was. There can be many millions, hence the narrow numbers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Placement {
    pub position: u32,
    pub donor: u32,
    pub donor_position: u32,
}

/// The rows of a batch that have got late values, by the ID of their column's family.
pub(super) type Patched = HashMap<i32, BooleanBuffer>;

/// The values of a patch.
#[derive(Default)]
pub(super) struct Recovered {
    fields: BTreeMap<i32, Values>,
    /// The number of live rows that get any.
    pub rows: u64,
    /// What the donors' assignments have given and lost.
    pub stats: RewriteStats,
}

struct Values {
    field: Column,
    /// Its own, and those of the fields below it.
    families: Vec<i32>,
    arrays: Vec<ArrayRef>,
    /// A row's position, and the array and the index of its value.
    rows: Vec<[u32; 3]>,
}

/// What was read of one donor.
#[derive(Default)]
struct Donation {
    fields: Vec<FieldPath>,
    /// The roots of `fields`, and then the positions.
    batches: Vec<Vec<ArrayRef>>,
    stats: RewriteStats,
}

impl Recovered {
    /// Reads and converts the values that the live rows of `file` are owed. A value that fails is in the stats.
    pub async fn read(file: &InputFile, patch: &Patch) -> Result<Self> {
        let deleted = file.deleted().await?;
        let mut placements = patch.placements.clone();
        placements.retain(|placement| !deleted.contains(placement.position.into()));
        let mut wanted = vec![RoaringTreemap::new(); patch.donors.len()];
        for placement in &placements {
            wanted[placement.donor as usize].insert(placement.donor_position.into());
        }

        let usable: HashSet<i32> = file.stored.iter().copied().chain(file.given()).collect();
        let reads = patch.donors.iter().zip(&wanted).map(|(donor, rows)| donate(&file.setup, donor, &usable, rows));
        let donations: Vec<_> = stream::iter(reads.collect_vec()).buffered(CONCURRENT_READS).try_collect().await?;

        let mut recovered = Self::default();
        for donation in &donations {
            recovered.stats.add(&donation.stats);
        }
        if !recovered.stats.has_failed() {
            recovered.place(&file.setup, &donations, &placements);
        }
        Ok(recovered)
    }

    fn place(&mut self, setup: &Setup, donations: &[Donation], placements: &[Placement]) {
        // For each donor and field, the place of its first batch among the field's arrays.
        let mut starts = vec![];
        for donation in donations {
            let start = |(at, path): (usize, &FieldPath)| {
                let field = path.field().clone();
                let families = field.walk().map(|field| setup.family(field.id)).collect();
                let values =
                    self.fields.entry(field.id).or_insert(Values { field, families, arrays: vec![], rows: vec![] });
                let start = values.arrays.len();
                values.arrays.extend(donation.batches.iter().map(|batch| path.values(&batch[at])));
                start
            };
            starts.push(donation.fields.iter().enumerate().map(start).collect_vec());
        }
        let mut rows = RoaringTreemap::new();
        for Placement { position, donor, donor_position } in placements {
            let donation = &donations[*donor as usize];
            let wanted = i64::from(*donor_position);
            let batch = donation.batches.partition_point(|batch| positions(batch).last() < Some(&wanted));
            let Some(Ok(row)) = donation.batches.get(batch).map(|it| positions(it).binary_search(&wanted)) else {
                continue;
            };
            rows.insert((*position).into());
            for (path, start) in donation.fields.iter().zip(&starts[*donor as usize]) {
                if let Some(values) = self.fields.get_mut(&path.field().id) {
                    values.rows.push([*position, (start + batch) as u32, row as u32]);
                }
            }
        }
        self.rows = rows.len();
    }

    pub fn field_ids(&self) -> impl Iterator<Item = i32> {
        self.fields.keys().copied()
    }

    /// Puts the values into a batch of `columns`, the last of which is the positions.
    pub fn apply(&self, columns: &[Column], batch: &mut [ArrayRef]) -> Result<Patched> {
        let mut patched = Patched::new();
        for values in self.fields.values() {
            let way = route(columns, values.field.id).ok_or_else(|| internal_datafusion_err!("a field is not read"))?;
            let sources = positions(batch).iter().map(|position| values.source(*position)).collect_vec();
            let (old, _) = field_at(batch, &way);
            let given = sources.iter().flatten().copied().collect_vec();
            if given.is_empty() {
                continue;
            }
            let new = interleave(&values.arrays.iter().map(AsRef::as_ref).collect_vec(), &given)?;
            let type_of = if way.len() == 1 { column_type } else { arrow_type };
            let new = reshape(&values.field, column_at(columns, &way), type_of)?.apply(&new)?;
            let chosen: BooleanBuffer = sources.iter().map(Option::is_some).collect();
            replace(batch, &way, scatter(&old, &chosen, &new)?)?;
            for family in &values.families {
                let rows = patched.remove(family).map_or(chosen.clone(), |earlier| &earlier | &chosen);
                patched.insert(*family, rows);
            }
        }
        Ok(patched)
    }
}

impl Values {
    /// The array and the index of the value for the row at this position.
    fn source(&self, position: i64) -> Option<(usize, usize)> {
        let end = self.rows.partition_point(|[own, ..]| i64::from(*own) <= position);
        let [own, array, index] = *self.rows[..end].last()?;
        (i64::from(own) == position).then_some((array as usize, index as usize))
    }
}

/// Reads those of the donor's fields that are `usable`, in these rows, with the assignments that its standing asks for.
async fn donate(setup: &Arc<Setup>, donor: &Donor, usable: &HashSet<i32>, rows: &RoaringTreemap) -> Result<Donation> {
    let index = FieldIndex::of(&setup.union);
    let fields = donor.field_ids.iter().filter(|id| usable.contains(id)).filter_map(|id| index.get(*id)).collect_vec();
    if rows.is_empty() || fields.is_empty() {
        return Ok(Donation::default());
    }
    // A field may get its values with the struct around it, or by itself after that.
    let ids = fields.iter().flat_map(|path| path.root.walk()).map(|field| field.id).filter(|id| usable.contains(id));
    let ids = ids.collect();
    let scan = FileScanTask { file: donor.file.clone(), deletes: Deletes::default() };
    let mut source = InputFile::open(setup, scan.into(), &ids).await?;
    source.only = Some(rows.clone().into());
    // Its rows get the statement's own assignments where they are now.
    source.assignments.retain(|index| *index < setup.rewrite.catch_ups.len());
    let mut stats = source.refusal().map(RewriteStats::from).unwrap_or_default();
    if stats.has_failed() {
        return Ok(Donation { stats, ..Donation::default() });
    }
    if let (true, Some(step)) = (source.is_forgotten, setup.rewrite.catch_up_step) {
        stats.steps.entry(step).or_default().unplaced = rows.len();
    }

    let columns = fields.iter().map(|path| path.root.clone()).chain([position_column()]).collect_vec();
    let source = Arc::new(source);
    let pass = Pass::new(&source, Output::Only(&columns), FileProgress::default())?;
    let batches = async { pass.rows(source.row_groups()).await?.try_collect::<Vec<_>>().await }.await;
    stats.add(&pass.assigner.stats());
    let mut batches = if stats.has_failed() { vec![] } else { batches? };
    batches.retain(|batch| !positions(batch).is_empty());
    Ok(Donation { fields, batches, stats })
}

/// The positions of a batch's rows, which are its last column.
pub(super) fn positions(batch: &[ArrayRef]) -> &[i64] {
    batch[batch.len() - 1].as_primitive::<Int64Type>().values()
}
