//! One version of a table, ready to be read under some schema.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use iceberg::spec::ManifestFile;

use super::delete_files::DeleteCache;
use super::mapping::Mappings;
use crate::error::{Error, Result};
use crate::evolve::model::{Definition, PartitionField, Schema, Transform};
use crate::table::catalog::Table;
use crate::table::format::{CONCURRENT_READS, ColumnStats, ContentFile, FieldIndex, FieldPath, Literal, Manifest};
use crate::table::io::in_parallel;

#[derive(Debug)]
pub(crate) struct TableReader {
    pub table: Table,
    pub schema: Arc<Schema>,
    pub(super) mappings: Mappings,
    pub(super) deletes: DeleteCache,
}

impl TableReader {
    pub fn new(table: &Table) -> Result<Arc<Self>> {
        Self::under(table, table.metadata.definition())
    }

    /// Reads the table as it would be with this definition.
    pub fn under(table: &Table, definition: &Definition) -> Result<Arc<Self>> {
        let mappings = Mappings::new(&table.metadata, definition)?;
        let table = table.clone();
        let schema = definition.schema.clone();
        let deletes = DeleteCache::default();
        Ok(Arc::new(Self { table, schema, mappings, deletes }))
    }

    pub fn stats<'a>(&self, file: &'a ContentFile, id: i32) -> Option<ColumnStats<&'a [u8]>> {
        file.stats.get(id).filter(|_| self.mappings.trusts_stats(file, id))
    }

    pub fn spec(&self, id: i32) -> Option<&[PartitionField]> {
        let specs = &self.table.metadata.definition().history.specs;
        specs.iter().find(|spec| spec.id == id).map(|spec| &spec.fields[..])
    }

    /// The file's partition values, each with the field that made it.
    pub fn partition<'a>(&'a self, file: &'a ContentFile) -> impl Iterator<Item = (&'a PartitionField, &'a Literal)> {
        self.spec(file.spec_id).unwrap_or_default().iter().zip(&file.partition)
    }

    /// The value that all rows of the file have in this field, if it is partitioned by it.
    pub fn identity_value<'a>(&'a self, file: &'a ContentFile, id: i32) -> Option<&'a Literal> {
        let mut values = self.partition(file);
        values
            .find(|(field, _)| field.source_id == id && field.transform == Transform::Identity)
            .map(|(_, value)| value)
    }

    /// The field with this ID, as it last was if it has been dropped.
    pub fn field_ever(&self, id: i32) -> Result<Option<FieldPath>> {
        let stored = self.table.metadata.definition().history.schemas.iter().rev().map(|stored| stored.schema());
        for schema in [Ok(&self.schema)].into_iter().chain(stored) {
            if let Some(path) = FieldIndex::of(schema?).get(id) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Reads manifests on all cores, and yields the result of `map` for each, in order.
    pub fn map_manifests<T: Send + 'static>(
        self: &Arc<Self>,
        manifests: Vec<ManifestFile>,
        wanted: BTreeSet<i32>,
        map: impl Fn(Manifest) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let shared = Arc::new((self.clone(), wanted, map));
        let read = move |listed: ManifestFile| {
            let shared = shared.clone();
            in_parallel(async move {
                let (reader, wanted, map) = &*shared;
                let manifest = Manifest::read(&reader.table, &listed, wanted).await?;
                reader.check_spec(&listed, &manifest)?;
                map(manifest)
            })
        };
        stream::iter(manifests).map(read).buffered(CONCURRENT_READS).boxed()
    }

    pub fn check_spec(&self, listed: &ManifestFile, manifest: &Manifest) -> Result<()> {
        let id = listed.partition_spec_id;
        let message = match self.spec(id) {
            Some(spec) if manifest.files.iter().all(|file| file.partition.len() == spec.len()) => return Ok(()),
            Some(_) => format!("its partition values do not fit partition spec {id}"),
            None => format!("it uses partition spec {id}, which the table does not have"),
        };
        Err(Error::Damaged { location: listed.manifest_path.clone(), message })
    }
}
