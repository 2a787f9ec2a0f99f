//! Checking the rows of an `INSERT`, and giving each its partition and its place in the sort order.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{SortOptions, partition, take};
use datafusion::arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use datafusion::common::{Result as DataFusionResult, ScalarValue, internal_datafusion_err};
use datafusion::physical_expr::expressions::Column as ColumnExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use iceberg::arrow::schema_to_arrow_schema;

use super::stored_schema::{stored_schema, to_stored};
use crate::catalog::Table;
use crate::error::{Error, Result, invalid};
use crate::model::{Column, Path, SortField, Transform, Type};
use crate::scan::{Lineages, Part, Reshape, apply_transform, arrow_type, masked, result_type, visit_values};

/// A partition field or a sort field.
#[derive(Debug)]
struct Key {
    transform: Transform,
    /// The position of the source's column, and of each field on the way down. Empty if the key is always null.
    route: Vec<usize>,
    source_type: Type,
    order: SortOptions,
}

#[derive(Debug)]
pub(super) struct Layout {
    table: Table,
    pub stored: iceberg::spec::SchemaRef,
    /// The Arrow form of `stored`.
    pub stored_arrow: SchemaRef,
    /// The stored columns, then the keys.
    pub keyed: SchemaRef,
    /// The order that files will have, if any.
    pub sort_order_id: Option<i32>,
    parts: Vec<Part>,
    /// The partition fields, then the sort fields.
    keys: Vec<Key>,
    /// The fields that have been given a NULL.
    with_nulls: Mutex<HashSet<i32>>,
}

impl Layout {
    pub fn new(table: &Table) -> Result<Self> {
        let definition = table.document.definition();
        let lineages = Lineages::of(&definition.schema);
        let key = |transform: &Transform, source_id, order| {
            let lineage = lineages.get(source_id).filter(|lineage| !lineage.is_repeated());
            let source_type = lineage.as_ref().map_or(Type::Unknown, |lineage| lineage.field().ty.clone());
            let route = match lineage {
                _ if matches!(transform, Transform::Other(_)) => return None,
                _ if *transform == Transform::Void => vec![],
                Some(_) if source_type == Type::Unknown => vec![],
                Some(lineage) if transform.accepts(&source_type) => {
                    route(&definition.schema.columns, lineage.ancestors().chain([lineage.field()]))?
                }
                _ => return None,
            };
            let source_type = if source_type == Type::Unknown { Type::Int } else { source_type };
            Some(Key { transform: transform.clone(), route, source_type, order })
        };
        let mut keys = vec![];
        for field in &definition.partitioning {
            keys.push(key(&field.transform, field.source_id, SortOptions::default()).ok_or_else(|| {
                Error::Unsupported(format!(
                    "Cannot insert into {}: its partition field {} is {}, which cannot be computed.",
                    table.name,
                    field.name,
                    definition.term(&field.transform, field.source_id)
                ))
            })?);
        }
        // A sort order is advice, so one that cannot be computed leaves the files unsorted.
        let sort_key = |field: &SortField| {
            key(&field.transform, field.source_id, SortOptions::new(field.descending, field.nulls_first))
        };
        let sort_keys = definition.sort_order.iter().map(sort_key).collect::<Option<Vec<_>>>();
        let sort_order_id = sort_keys.is_some().then(|| table.document.sort_order_id());
        keys.extend(sort_keys.into_iter().flatten());

        let stored = stored_schema(&definition.schema)?;
        let stored_arrow = schema_to_arrow_schema(&stored)?;
        if stored_arrow.fields().is_empty() {
            return Err(Error::Unsupported(format!(
                "Cannot insert into {}: none of its columns can be stored.",
                table.name
            )));
        }
        let key_fields = keys.iter().map(|key| Arc::new(Field::new("key", arrow_type(&key.result_type()), true)));
        let keyed = ArrowSchema::new(stored_arrow.fields().iter().cloned().chain(key_fields).collect::<Vec<_>>());
        Ok(Self {
            table: table.clone(),
            parts: to_stored(&definition.schema.columns, stored_arrow.fields()),
            stored: stored.into(),
            stored_arrow: stored_arrow.into(),
            keyed: keyed.into(),
            sort_order_id,
            keys,
            with_nulls: Mutex::default(),
        })
    }

    fn partition_keys(&self) -> &[Key] {
        &self.keys[..self.table.document.definition().partitioning.len()]
    }

    pub fn partition_types(&self) -> Vec<Type> {
        self.partition_keys().iter().map(Key::result_type).collect()
    }

    pub fn fields_with_nulls(&self) -> HashSet<i32> {
        self.with_nulls.lock().expect("no panic holds the lock").clone()
    }

    /// The order of keyed rows that keeps each partition together. `None` if any order will do.
    pub fn ordering(&self) -> Option<LexOrdering> {
        let keys = (self.parts.len()..).zip(&self.keys).filter(|(_, key)| !key.route.is_empty());
        LexOrdering::new(keys.map(|(at, key)| PhysicalSortExpr::new(Arc::new(ColumnExpr::new("key", at)), key.order)))
    }

    /// Checks rows of the table's schema, and turns them into rows of `keyed`.
    pub fn add_keys(&self, batch: &RecordBatch) -> DataFusionResult<RecordBatch> {
        // Nested arrays may hold values that no row uses, and Arrow would count the nulls among those.
        let all_rows = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
        let compact = |array: &ArrayRef| match array.data_type().is_nested() {
            true => take(array, &all_rows, None),
            false => Ok(array.clone()),
        };
        let inputs = batch.columns().iter().map(compact).collect::<Result<Vec<_>, _>>()?;
        self.check(&inputs)?;
        let stored = self.parts.iter().map(|part| part.build(&inputs, batch.num_rows()));
        let keys = self.keys.iter().map(|key| key.values(&inputs, batch.num_rows()));
        Ok(RecordBatch::try_new(self.keyed.clone(), stored.chain(keys).collect::<DataFusionResult<_>>()?)?)
    }

    /// Cuts ordered rows of `keyed` into runs of one partition: its values, and rows of `stored_arrow`.
    pub fn runs(&self, batch: &RecordBatch) -> DataFusionResult<Vec<(Vec<ScalarValue>, RecordBatch)>> {
        let (stored, keys) = batch.columns().split_at(self.parts.len());
        let (stored, keys) =
            (RecordBatch::try_new(self.stored_arrow.clone(), stored.to_vec())?, &keys[..self.partition_keys().len()]);
        if keys.is_empty() {
            return Ok(vec![(vec![], stored)]);
        }
        let run = |rows: std::ops::Range<usize>| {
            let values = keys.iter().map(|key| ScalarValue::try_from_array(key, rows.start));
            Ok((values.collect::<DataFusionResult<_>>()?, stored.slice(rows.start, rows.len())))
        };
        partition(keys)?.ranges().into_iter().map(run).collect()
    }

    fn check(&self, inputs: &[ArrayRef]) -> Result<()> {
        let schema = &self.table.document.definition().schema;
        let mut with_nulls = self.with_nulls.lock().expect("no panic holds the lock");
        let mut fault = None;
        for (column, array) in schema.columns.iter().zip(inputs) {
            visit_values(column, array, &mut |field, values| {
                let nulls = values.logical_null_count();
                if nulls > 0 {
                    with_nulls.insert(field.id);
                }
                if nulls > 0 && field.required {
                    fault.get_or_insert((field.id, "is NOT NULL, and a row has no value for it".to_owned()));
                } else if nulls < values.len() && self.stored.field_by_id(field.id).is_none() {
                    fault.get_or_insert((field.id, format!("is {}, which can only be written as NULL", field.ty)));
                }
            })?;
        }
        if let Some((id, fault)) = fault {
            let path = schema.path(id).unwrap_or_else(|| Path::new([format!("field {id}")]));
            invalid!("Cannot insert into {}: {path} {fault}. No row was added.", self.table.name);
        }
        Ok(())
    }
}

fn route<'a>(mut siblings: &[Column], lineage: impl Iterator<Item = &'a Column>) -> Option<Vec<usize>> {
    let step = |field: &Column| {
        let position = siblings.iter().position(|sibling| sibling.id == field.id)?;
        siblings = siblings[position].ty.children();
        Some(position)
    };
    lineage.map(step).collect()
}

impl Key {
    fn result_type(&self) -> Type {
        result_type(&self.transform, &self.source_type)
    }

    fn values(&self, inputs: &[ArrayRef], rows: usize) -> DataFusionResult<ArrayRef> {
        let Some((top, below)) = self.route.split_first() else {
            return ScalarValue::try_new_null(&arrow_type(&self.result_type()))?.to_array_of_size(rows);
        };
        let mut source = inputs[*top].clone();
        for position in below {
            let parent =
                source.as_struct_opt().ok_or_else(|| internal_datafusion_err!("a key's parent is no struct"))?;
            let child = parent.column(*position);
            source = parent.nulls().map_or(Ok(child.clone()), |nulls| masked(child, nulls))?;
        }
        Ok(apply_transform(&self.transform, &Reshape::Cast(arrow_type(&self.source_type)).apply(&source)?)?)
    }
}
