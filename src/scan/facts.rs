//! Answering a plan's questions about the data, from the manifests wherever they suffice.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema as ArrowSchema};
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::ManifestFile;

use super::census::files_by_spec;
use super::deletes::{DeleteIndex, by_content, list_deletes};
use super::lineage::{Lineage, Lineages, visit_values};
use super::manifest::{ContentFile, Manifest};
use super::manifest_list::manifests;
use super::parquet::ParquetFile;
use super::probe::{Probe, combine, sum};
use super::projection::{FileSchema, has_ids};
use super::rows::{Counters, DataFile, Request, WHOLE_FILE, open};
use super::source::{CONCURRENT_READS, Source, in_parallel};
use super::types::column_type;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::model::{Column, Count, Question, Schema};

/// How far a long check has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, such as `Reading manifests`.
    pub task: &'static str,
    /// The files finished so far.
    pub done: u64,
    /// The files of this task.
    pub total: u64,
}

type OnProgress<'a> = &'a (dyn Fn(Progress) + Send + Sync);

/// One answer for each question. `after` is the schema once the plan has run.
///
/// All branches share the schema, so all are asked. Data files are counted once, whichever branches have them. Any
/// other answer is that of the branch where it is largest.
pub(crate) async fn answer(
    state: &SessionState,
    table: &Table,
    after: &Schema,
    questions: &BTreeSet<Question>,
    progress: OnProgress<'_>,
) -> Result<Vec<(Question, Count)>> {
    let (old, new) = (Lineages::of(&table.document.definition().schema), Lineages::of(after));
    let survey = Arc::new(Survey {
        source: Source::new(table, Arc::new(after.clone()))?,
        probes: questions.iter().map(|question| Probe::new(*question, &old, &new)).collect::<Result<_>>()?,
        batch_size: state.config().batch_size(),
    });
    let counts = or_unknown(survey.all_branches(progress).await, questions.len())?;
    Ok(questions.iter().copied().zip(counts).collect())
}

/// Files that are sound, but cannot be read by this crate, leave their questions open.
fn or_unknown(counts: Result<Vec<Count>>, questions: usize) -> Result<Vec<Count>> {
    match counts {
        Err(Error::Unsupported(_)) => Ok(vec![Count::Unknown; questions]),
        other => other,
    }
}

/// A data file, and the positions of the probes that its statistics could not settle.
type Unsettled = (DataFile, Vec<usize>);

struct Survey {
    source: Arc<Source>,
    probes: Vec<Probe>,
    batch_size: usize,
}

impl Survey {
    async fn all_branches(self: &Arc<Self>, progress: OnProgress<'_>) -> Result<Vec<Count>> {
        let table = &self.source.table;
        let mut branches = vec![];
        for head in table.document.branches()?.into_values().flatten().collect::<BTreeSet<_>>() {
            branches.push(manifests(table, &table.document.snapshot(head)?).await?);
        }
        let mut counts = vec![Count::Exactly(0); self.probes.len()];
        if self.probes.iter().any(|probe| matches!(probe, Probe::Files(_))) {
            let by_spec = files_by_spec(&self.source, &branches).await?;
            for (count, probe) in counts.iter_mut().zip(&self.probes) {
                match probe {
                    Probe::Files(None) => *count = Count::Exactly(by_spec.values().sum()),
                    Probe::Files(Some(id)) => *count = Count::Exactly(by_spec.get(id).copied().unwrap_or(0)),
                    _ => {}
                }
            }
        }
        for listed in branches {
            let own = self.branch(listed, progress).await?;
            counts = counts.into_iter().zip(own).map(|(a, b)| combine(a, b, u64::max)).collect();
        }
        Ok(counts)
    }

    async fn branch(self: &Arc<Self>, listed: Vec<ManifestFile>, progress: OnProgress<'_>) -> Result<Vec<Count>> {
        let (data, deletes) = by_content(listed);
        let needs_deletes =
            |probe: &Probe| matches!(probe, Probe::Values(_) | Probe::Nulls(_) | Probe::EqualityDeletes(_));
        let deletes = if self.probes.iter().any(needs_deletes) { deletes } else { vec![] };
        let deletes = list_deletes(&self.source, deletes).await?;

        let mut counts: Vec<_> = self.probes.iter().map(|probe| equality_deletes(probe, &deletes)).collect();
        if self.probes.iter().all(|probe| matches!(probe, Probe::Files(_) | Probe::EqualityDeletes(_))) {
            return Ok(counts);
        }

        let mut wanted = BTreeSet::new();
        self.probes.iter().for_each(|probe| probe.add_wanted(&mut wanted));
        let (survey, deletes) = (self.clone(), DeleteIndex::new(&self.source, deletes));
        let mut report = reporter("Reading manifests", data.len(), progress);
        let mut digests =
            self.source.digest_manifests(data, wanted, move |manifest| Ok(survey.digest(&manifest, &deletes)));
        let mut unsettled = vec![];
        while let Some((settled, files)) = digests.try_next().await? {
            add(&mut counts, settled.into_iter().enumerate());
            unsettled.extend(files);
            report();
        }

        let mut report = reporter("Checking data files", unsettled.len(), progress);
        let survey = self.clone();
        let inspect = move |(data, asked): Unsettled| {
            let survey = survey.clone();
            in_parallel(async move {
                let counts = or_unknown(survey.inspect(&data, &asked).await, asked.len())?;
                Ok(asked.into_iter().zip(counts))
            })
        };
        let mut inspected = stream::iter(unsettled).map(inspect).buffer_unordered(CONCURRENT_READS).boxed();
        while let Some(found) = inspected.try_next().await? {
            add(&mut counts, found);
            report();
        }
        Ok(counts)
    }

    fn digest(&self, manifest: &Manifest, deletes: &DeleteIndex) -> (Vec<Count>, Vec<Unsettled>) {
        let (mut counts, mut unsettled) = (vec![Count::Exactly(0); self.probes.len()], vec![]);
        for file in &manifest.files {
            let (deletes, mut open) = (deletes.for_file(file), vec![]);
            for (position, probe) in self.probes.iter().enumerate() {
                match probe.ask_statistics(&self.source, manifest, file, !deletes.is_empty()) {
                    Some(count) => counts[position] = sum(counts[position], count),
                    None => open.push(position),
                }
            }
            if !open.is_empty() {
                unsettled.push((DataFile { file: file.clone(), deletes }, open));
            }
        }
        (counts, unsettled)
    }

    /// Opens a file to answer the probes at these positions.
    async fn inspect(&self, data: &DataFile, asked: &[usize]) -> Result<Vec<Count>> {
        let parquet = open(&self.source, &data.file, Default::default()).await?;
        let schema = FileSchema::new(&self.source, &data.file, parquet.fields());
        let (mut counts, mut to_read) = (vec![], vec![]);
        for probe in asked.iter().map(|position| &self.probes[*position]) {
            let count = match (probe, &schema) {
                (Probe::FilesWithoutIds, _) => Some((!has_ids(parquet.fields())).into()),
                (_, Ok(schema)) => probe.ask_footer(schema, data)?,
                (_, Err(_)) => {
                    counts.push(Count::Unknown);
                    continue;
                }
            };
            if let (None, Probe::Nulls(field)) = (count, probe) {
                to_read.push((counts.len(), field));
            }
            counts.push(Count::Exactly(count.unwrap_or(0)));
        }
        if !to_read.is_empty() {
            let (positions, fields): (Vec<_>, Vec<_>) = to_read.into_iter().unzip();
            let nulls = self.count_nulls(data, parquet, &fields).await?;
            add(&mut counts, positions.into_iter().zip(nulls.into_iter().map(Count::Exactly)));
        }
        Ok(counts)
    }

    async fn count_nulls(&self, data: &DataFile, parquet: ParquetFile, fields: &[&Lineage]) -> Result<Vec<u64>> {
        let columns: Arc<[Column]> = fields.iter().map(|field| field.root.clone()).collect();
        let nullable: Vec<_> = columns.iter().map(|root| Field::new(&root.name, column_type(&root.ty), true)).collect();
        let request = Request {
            source: self.source.clone(),
            columns,
            schema: ArrowSchema::new(nullable).into(),
            pruner: None,
            batch_size: self.batch_size,
            counters: Counters::default(),
        };
        let mut batches = request.read(data, parquet, &WHOLE_FILE).await?;
        let mut counts = vec![0; fields.len()];
        while let Some(batch) = batches.try_next().await? {
            for ((field, array), count) in fields.iter().zip(batch.columns()).zip(&mut counts) {
                let id = field.field().id;
                visit_values(&field.root, array, &mut |seen, values| {
                    if seen.id == id {
                        *count += values.logical_null_count() as u64;
                    }
                })?;
            }
            // Decoding a row group never waits, and a task can only be stopped where it does.
            tokio::task::consume_budget().await;
        }
        Ok(counts)
    }
}

fn add(counts: &mut [Count], more: impl IntoIterator<Item = (usize, Count)>) {
    more.into_iter().for_each(|(position, count)| counts[position] = sum(counts[position], count));
}

fn equality_deletes(probe: &Probe, deletes: &[ContentFile]) -> Count {
    let Probe::EqualityDeletes(ids) = probe else { return Count::Exactly(0) };
    Count::Exactly(deletes.iter().filter(|file| file.equality_ids.iter().any(|id| ids.contains(id))).count() as u64)
}

/// Announces a task, and returns what to call as each of its files is done.
fn reporter<'a>(task: &'static str, total: usize, progress: OnProgress<'a>) -> impl FnMut() + Send + 'a {
    let mut state = Progress { task, done: 0, total: total as u64 };
    if total > 0 {
        progress(state);
    }
    move || {
        state.done += 1;
        progress(state);
    }
}
