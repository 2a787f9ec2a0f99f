//! Answering a plan's questions about the data, from the manifests wherever they suffice.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::execution::SessionState;
use futures::TryStreamExt;
use iceberg::spec::ManifestFile;

use super::deletes::{DeleteIndex, by_content, list_deletes};
use super::file_count::files_by_spec;
use super::inspection::{Inspection, InspectionTask, or_unknown};
use super::probe::{Probe, add, combine, sum};
use super::rows::FileScanTask;
use crate::error::Result;
use crate::evolve::model::{Answer, Count, Definition, Question};
use crate::exec::workers::{FileJob, Workers};
use crate::table::catalog::Table;
use crate::table::format::{ContentFile, Manifest, manifests};

/// A question, a data manifest, and the delete manifests that stood beside it.
type AnswerKey = (Question, String, Arc<[String]>);
type CountCache = HashMap<AnswerKey, Count>;

/// Answers questions about one table's data, and keeps each manifest's part, so that a retry reads only what is new.
#[derive(Default)]
pub(crate) struct Answers {
    /// The definitions before and after the plan, under which the parts were counted.
    counted_under: Option<(Definition, Definition)>,
    by_manifest: CountCache,
}

impl Answers {
    /// One answer for each question. `after` is the definition once the plan has run.
    ///
    /// All branches share the schema, so all are asked. Data files are counted once, whichever branches have them.
    /// Any other answer is that of the branch where it is largest.
    pub async fn find(
        &mut self,
        table: &Table,
        after: &Definition,
        questions: &BTreeSet<Question>,
        session: &SessionState,
        workers: &Workers,
    ) -> Result<Vec<(Question, Answer)>> {
        let before = table.metadata.definition();
        if self.counted_under.as_ref().is_none_or(|(old, new)| old != before || new != after) {
            *self = Self { counted_under: Some((before.clone(), after.clone())), ..Self::default() };
        }
        let job = Inspection::rebuild(table, after, questions.iter().copied().collect(), session)?;
        let counter = Arc::new(BranchCounter { job: job.into(), workers: workers.clone() });
        let unknown = Answer { count: Count::Unknown, branches: Default::default() };
        let answers = or_unknown(counter.all_branches(&mut self.by_manifest).await, unknown, questions.len())?;
        Ok(questions.iter().copied().zip(answers).collect())
    }
}

struct BranchCounter {
    job: Arc<Inspection>,
    workers: Workers,
}

impl BranchCounter {
    async fn all_branches(self: &Arc<Self>, cache: &mut CountCache) -> Result<Vec<Answer>> {
        let table = &self.job.reader.table;
        let mut branches = vec![];
        let names = table.metadata.branches()?;
        let heads: BTreeSet<_> = names.values().flatten().collect();
        for head in &heads {
            branches.push(manifests(table, &table.metadata.snapshot(**head)?).await?);
        }
        let mut counts = vec![Count::Exactly(0); self.job.probes.len()];
        if self.job.probes.iter().any(|probe| matches!(probe, Probe::Files(_))) {
            let by_spec = files_by_spec(&self.job.reader, &branches).await?;
            for (count, probe) in counts.iter_mut().zip(&self.job.probes) {
                match probe {
                    Probe::Files(None) => *count = Count::Exactly(by_spec.values().sum()),
                    Probe::Files(Some(id)) => *count = Count::Exactly(by_spec.get(id).copied().unwrap_or(0)),
                    _ => {}
                }
            }
        }
        let mut by_head = HashMap::new();
        for (head, listed) in heads.into_iter().zip(branches) {
            by_head.insert(*head, self.branch(listed, cache).await?);
        }
        let answer = |(position, count): (usize, Count)| {
            let of_branch = |(name, head): (&String, &Option<i64>)| Some((name.clone(), by_head[&(*head)?][position]));
            Answer {
                count: by_head.values().fold(count, |count, own| combine(count, own[position], u64::max)),
                branches: names.iter().filter_map(of_branch).filter(|(_, count)| !count.is_zero()).collect(),
            }
        };
        Ok(counts.into_iter().enumerate().map(answer).collect())
    }

    async fn branch(self: &Arc<Self>, listed: Vec<ManifestFile>, cache: &mut CountCache) -> Result<Vec<Count>> {
        let (data, deletes) = by_content(listed);
        let needs_deletes = |probe: &Probe| {
            matches!(probe, Probe::Values(_) | Probe::Nulls(_) | Probe::RowsLacking(_) | Probe::EqualityDeletes(_))
        };
        let deletes = if self.job.probes.iter().any(needs_deletes) { deletes } else { vec![] };
        let delete_manifests: Arc<[String]> = deletes.iter().map(|manifest| manifest.manifest_path.clone()).collect();
        let deletes = list_deletes(&self.job.reader, deletes).await?;

        let mut counts: Vec<_> = self.job.probes.iter().map(|probe| equality_deletes(probe, &deletes)).collect();
        if self.job.probes.iter().all(|probe| matches!(probe, Probe::Files(_) | Probe::EqualityDeletes(_))) {
            return Ok(counts);
        }
        let keys = |manifest: &ManifestFile| -> Vec<AnswerKey> {
            self.job
                .questions
                .iter()
                .map(|asked| (*asked, manifest.manifest_path.clone(), delete_manifests.clone()))
                .collect()
        };
        let is_new = |manifest: &&ManifestFile| keys(manifest).iter().any(|key| !cache.contains_key(key));
        let new: Vec<_> = data.iter().filter(is_new).cloned().collect();
        let parts = self.count(new.clone(), DeleteIndex::new(&self.job.reader, deletes)).await?;
        cache.extend(new.iter().zip(parts).flat_map(|(manifest, part)| keys(manifest).into_iter().zip(part)));
        for manifest in &data {
            add(&mut counts, keys(manifest).iter().map(|key| cache[key]).enumerate());
        }
        Ok(counts)
    }

    /// Each manifest's part of each answer.
    async fn count(self: &Arc<Self>, manifests: Vec<ManifestFile>, deletes: DeleteIndex) -> Result<Vec<Vec<Count>>> {
        let counter = self.clone();
        let mut wanted = BTreeSet::new();
        for probe in &self.job.probes {
            probe.add_wanted(&mut wanted);
        }
        let task = self.workers.progress.start("Reading manifests", manifests.len());
        let mut counted = self
            .job
            .reader
            .map_manifests(manifests, wanted, move |manifest| Ok(counter.count_by_statistics(&manifest, &deletes)));
        let mut parts = vec![];
        let mut to_inspect = vec![];
        while let Some((counts, files)) = counted.try_next().await? {
            to_inspect.extend(files.into_iter().map(|file| (parts.len(), file)));
            parts.push(counts);
            task.finish_file();
        }

        let (manifests, tasks): (Vec<usize>, _) = to_inspect.into_iter().unzip();
        let mut inspected = self.workers.run("Checking data files", self.job.clone(), tasks);
        while let Some((task, found)) = inspected.try_next().await? {
            add(&mut parts[manifests[task]], found);
        }
        Ok(parts)
    }

    fn count_by_statistics(&self, manifest: &Manifest, deletes: &DeleteIndex) -> (Vec<Count>, Vec<InspectionTask>) {
        let mut counts = vec![Count::Exactly(0); self.job.probes.len()];
        let mut to_inspect = vec![];
        for file in &manifest.files {
            let deletes = deletes.for_file(file);
            let mut open = vec![];
            for (position, probe) in self.job.probes.iter().enumerate() {
                match probe.ask_statistics(&self.job.reader, manifest, file, !deletes.is_empty()) {
                    Some(count) => counts[position] = sum(counts[position], count),
                    None => open.push(position),
                }
            }
            if !open.is_empty() {
                to_inspect.push((FileScanTask { file: file.clone(), deletes }, open));
            }
        }
        (counts, to_inspect)
    }
}

fn equality_deletes(probe: &Probe, deletes: &[ContentFile]) -> Count {
    let Probe::EqualityDeletes(ids) = probe else { return Count::Exactly(0) };
    Count::Exactly(deletes.iter().filter(|file| file.equality_ids.iter().any(|id| ids.contains(id))).count() as u64)
}
