//! The files of `main` whose rows move.

use std::collections::HashSet;

use iceberg::spec::ManifestFile;

use super::super::setup::Setup;
use crate::error::{Result, invalid};
use crate::exec::bind::bind;
use crate::exec::scan::files_matching;
use crate::table::format::ContentFile;
use crate::table::metadata::Snapshot;
use datafusion::arrow::datatypes::DataType;

pub(in crate::exec::rewrite) struct Selection {
    spec_id: i32,
    /// `None` if the table is unsorted.
    sort_order_id: Option<i32>,
    /// The locations of the files that may hold a row which the filter picks, if there is one.
    matching: Option<HashSet<String>>,
}

impl Selection {
    /// `None` if no file of the head, which has the data manifests `listed`, is to move.
    pub async fn of(setup: &Setup, head: &Snapshot, listed: &[ManifestFile]) -> Result<Option<Self>> {
        let Some(relayout) = &setup.rewrite.relayout else { return Ok(None) };
        let spec_id = setup.after.history.current_spec_id;
        if relayout.is_conditional && listed.iter().all(|manifest| manifest.partition_spec_id == spec_id) {
            return Ok(None);
        }
        let mut matching = None;
        if let Some(filter) = &relayout.filter {
            let columns = &setup.reader.schema.columns;
            let (filter, ty) = bind(filter, columns, &setup.state, "the WHERE of REWRITE DATA")?;
            if ty != DataType::Boolean {
                invalid!("The WHERE of REWRITE DATA must be a condition, as in ts >= '2026-01-01'.");
            }
            let files = files_matching(&setup.reader, Some(head.clone()), &[filter]).await?;
            matching = Some(files.into_iter().map(|scan| scan.file.file_path).collect());
        }
        let order = &setup.after.sort_order;
        let sort_order_id = (!order.is_empty()).then(|| setup.table().metadata.id_of_order(order));
        Ok(Some(Self { spec_id, sort_order_id, matching }))
    }

    pub fn has(&self, file: &ContentFile) -> bool {
        let is_in_layout =
            file.spec_id == self.spec_id && self.sort_order_id.is_none_or(|id| file.sort_order_id == Some(id));
        !is_in_layout && self.matching.as_ref().is_none_or(|matching| matching.contains(&file.file_path))
    }
}
