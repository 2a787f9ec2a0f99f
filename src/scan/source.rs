//! One version of a table, ready to be read under some schema.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use futures::stream::{self, BoxStream, StreamExt};
use iceberg::spec::ManifestFile;
use tokio::runtime::Handle;

use super::lineage::{Lineage, Lineages};
use super::manifest::{ColumnStats, ContentFile, Manifest};
use super::mapping::Mapping;
use super::stored::Stored;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::model::{PartitionField, Schema, Transform};

/// How many small files are fetched at a time. Object stores reward many more than there are cores.
pub(super) const CONCURRENT_READS: usize = 16;

#[derive(Debug)]
pub(super) struct Source {
    pub table: Table,
    pub schema: Arc<Schema>,
    /// Or what to do about its absence. Only a file without field IDs needs it.
    pub mapping: Result<Mapping, String>,
    /// Fields that lost a name to another field. In an imported file, their statistics may describe a
    /// column that is no longer theirs.
    remapped: HashSet<i32>,
}

impl Source {
    /// `schema` is the table's own, or the one that a plan would give it.
    pub fn new(table: &Table, schema: Arc<Schema>) -> Result<Arc<Self>> {
        let definition = table.document.definition();
        let mut mapping = Mapping::of(definition);
        let mut remapped = HashSet::new();
        if let Ok(mapping) = &mut mapping {
            mapping.follow(&definition.schema.columns, &schema.columns);
            for stored in &definition.history.schemas {
                Mapping::collect_strays(Some(mapping), &stored.schema()?.columns, &mut remapped);
            }
        }
        Ok(Arc::new(Self { table: table.clone(), schema, mapping, remapped }))
    }

    pub fn stats<'a>(&self, file: &'a ContentFile, id: i32) -> Option<&'a ColumnStats> {
        file.stats(id).filter(|_| !self.remapped.contains(&id))
    }

    pub fn spec(&self, id: i32) -> Option<&[PartitionField]> {
        let specs = &self.table.document.definition().history.specs;
        specs.iter().find(|spec| spec.id == id).map(|spec| &spec.fields[..])
    }

    /// The file's partition values, each with the field that made it.
    pub fn partition<'a>(&'a self, file: &'a ContentFile) -> impl Iterator<Item = (&'a PartitionField, &'a Stored)> {
        self.spec(file.spec_id).unwrap_or_default().iter().zip(&file.partition)
    }

    /// The value that all rows of the file have in this field, if it is partitioned by it.
    pub fn identity_value<'a>(&'a self, file: &'a ContentFile, id: i32) -> Option<&'a Stored> {
        let mut values = self.partition(file);
        values
            .find(|(field, _)| field.source_id == id && field.transform == Transform::Identity)
            .map(|(_, value)| value)
    }

    /// The field with this ID, as it last was if it has been dropped.
    pub fn lineage_ever(&self, id: i32) -> Result<Option<Lineage>> {
        let stored = self.table.document.definition().history.schemas.iter().rev().map(|stored| stored.schema());
        for schema in [Ok(&self.schema)].into_iter().chain(stored) {
            if let Some(lineage) = Lineages::of(schema?).get(id) {
                return Ok(Some(lineage));
            }
        }
        Ok(None)
    }

    /// Reads manifests on all cores, and yields what `digest` makes of each, in order.
    pub fn digest_manifests<T: Send + 'static>(
        self: &Arc<Self>,
        manifests: Vec<ManifestFile>,
        wanted: BTreeSet<i32>,
        digest: impl Fn(Manifest) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let shared = Arc::new((self.clone(), wanted, digest));
        let read = move |listed: ManifestFile| {
            let shared = shared.clone();
            in_parallel(async move {
                let (source, wanted, digest) = &*shared;
                let manifest = Manifest::read(&source.table, &listed, wanted).await?;
                source.check_spec(&listed, &manifest)?;
                digest(manifest)
            })
        };
        stream::iter(manifests).map(read).buffered(CONCURRENT_READS).boxed()
    }

    fn check_spec(&self, listed: &ManifestFile, manifest: &Manifest) -> Result<()> {
        let id = listed.partition_spec_id;
        let message = match self.spec(id) {
            Some(spec) if manifest.files.iter().all(|file| file.partition.len() == spec.len()) => return Ok(()),
            Some(_) => format!("its partition values do not fit partition spec {id}"),
            None => format!("it uses partition spec {id}, which the table does not have"),
        };
        Err(Error::Damaged { location: listed.manifest_path.clone(), message })
    }
}

/// Runs `work` as a task of its own, which stops when this future is dropped.
pub(crate) async fn in_parallel<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    // A host that calls through FFI polls from a thread of its own runtime, which this library cannot see.
    let task = {
        let _inside = Handle::try_current().is_err().then(|| crate::io::runtime().enter());
        SpawnedTask::spawn(work)
    };
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}
