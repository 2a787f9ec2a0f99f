//! The rows of `schema_history`.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch};

use crate::error::Result;
use crate::evolve::diff::differences;
use crate::evolve::model::{Definition, Schema};
use crate::session::engine::rows::{batch, optional_texts, texts};

/// The changes from each stored schema to the next, starting from no columns at all.
pub(super) fn history_rows(table: Option<&Definition>) -> Result<RecordBatch> {
    let mut previous = Arc::new(Schema::default());
    let mut seen = HashSet::new();
    let mut rows = vec![];
    for stored in table.iter().flat_map(|table| &table.history.schemas) {
        let schema = stored.schema()?;
        rows.extend(differences(&previous, schema, &|id| seen.contains(&id)).into_iter().map(|row| (stored.id, row)));
        seen.extend(schema.fields().map(|field| field.id));
        previous = schema.clone();
    }
    let changes = || rows.iter().map(|(_, change)| change);
    Ok(batch([
        ("schema_id", Arc::new(Int32Array::from_iter_values(rows.iter().map(|(id, _)| *id))) as ArrayRef, false),
        texts("op", changes().map(|change| change.op)),
        optional_texts("name", changes().map(|change| change.name.as_ref())),
        optional_texts("old_value", changes().map(|change| change.old_value.as_ref())),
        optional_texts("new_value", changes().map(|change| change.new_value.as_ref())),
        ("field_id", Arc::new(changes().map(|change| change.field_id).collect::<Int32Array>()), true),
    ]))
}
