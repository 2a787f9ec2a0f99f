//! Checking the rows of an `INSERT`, and giving each its partition and its place in the sort order.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{SortOptions, partition};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema as ArrowSchema, SchemaRef};
use datafusion::common::{Result as DataFusionResult, ScalarValue, internal_datafusion_err};
use datafusion::physical_expr::expressions::Column as ColumnExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};

use super::encoding::Encoding;
use super::properties::WriteProperties;
use super::stored_schema::{storable, stored_schema, to_stored};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, Definition, Path, SortField, Transform, Type};
use crate::exec::values::{CastKind, assign};
use crate::table::catalog::Table;
use crate::table::format::{FieldIndex, Part, Reshape, apply_transform, arrow_type, masked, result_type, visit_values};

/// A partition field or a sort field.
#[derive(Debug)]
struct Key {
    transform: Transform,
    /// The position of the source's column, and of each field on the way down. Empty if the key is always null.
    route: Vec<usize>,
    source_id: i32,
    source_type: Type,
    order: SortOptions,
}

/// The schema, partitioning and sort order with which rows become the data files of one version of a table.
pub(crate) struct Layout {
    pub table: Table,
    /// The definition that the files are written under, which for a rewrite is not yet the table's.
    pub definition: Definition,
    /// The folders of the one partition that all rows are in, if `definition` leaves its partitioning out.
    pub folder: String,
    pub properties: WriteProperties,
    pub encoding: Arc<Encoding>,
    /// The part of the table's columns that files hold.
    pub stored_columns: Vec<Column>,
    stored_ids: HashSet<i32>,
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
        let metadata = &table.metadata;
        Self::under(table, metadata.definition().clone(), String::new(), Some(metadata.sort_order_id()))
    }

    pub fn under(table: &Table, definition: Definition, folder: String, sort_order_id: Option<i32>) -> Result<Self> {
        let index = FieldIndex::of(&definition.schema);
        let key = |transform: &Transform, source_id, order| {
            let path = index.get(source_id).filter(|path| !path.is_repeated());
            let source_type = path.as_ref().map_or(Type::Unknown, |path| path.field().ty.clone());
            let route = match path {
                _ if matches!(transform, Transform::Other(_)) => return None,
                _ if *transform == Transform::Void => vec![],
                Some(_) if source_type == Type::Unknown => vec![],
                Some(path) if transform.accepts(&source_type) => {
                    route(&definition.schema.columns, path.ancestors().chain([path.field()]))?
                }
                _ => return None,
            };
            let source_type = if source_type == Type::Unknown { Type::Int } else { source_type };
            Some(Key { transform: transform.clone(), route, source_id, source_type, order })
        };
        let mut keys = vec![];
        for field in &definition.partitioning {
            keys.push(key(&field.transform, field.source_id, SortOptions::default()).ok_or_else(|| {
                Error::Unsupported(format!(
                    "Cannot write to {}: its partition field {} is {}, which cannot be computed. Use an engine that knows it.",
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
        let sort_order_id = if sort_keys.is_some() { sort_order_id } else { None };
        keys.extend(sort_keys.into_iter().flatten());

        let stored_columns: Vec<_> = definition.schema.columns.iter().filter_map(storable).collect();
        if stored_columns.is_empty() {
            return Err(Error::Unsupported(format!(
                "Cannot insert into {}: none of its columns can be stored. Give one a type other than UNKNOWN.",
                table.name
            )));
        }
        // Views spare a copy, and are quick to sort.
        let viewed = |field: &FieldRef| match field.data_type() {
            DataType::Utf8 => Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8View)),
            _ => field.clone(),
        };
        let stored_arrow =
            Arc::new(ArrowSchema::new(stored_schema(&stored_columns)?.fields().iter().map(viewed).collect::<Fields>()));
        let properties = WriteProperties::of(&definition)?;
        let key_fields = keys.iter().map(|key| Arc::new(Field::new("key", arrow_type(&key.result_type()), true)));
        let keyed = ArrowSchema::new(stored_arrow.fields().iter().cloned().chain(key_fields).collect::<Vec<_>>());
        Ok(Self {
            table: table.clone(),
            parts: to_stored(&definition.schema.columns, stored_arrow.fields()),
            encoding: Encoding::new(stored_arrow.clone(), &properties)?,
            stored_ids: stored_columns.iter().flat_map(Column::walk).map(|field| field.id).collect(),
            properties,
            stored_columns,
            keyed: keyed.into(),
            sort_order_id,
            keys,
            with_nulls: Mutex::default(),
            definition,
            folder,
        })
    }

    fn partition_keys(&self) -> &[Key] {
        &self.keys[..self.definition.partitioning.len()]
    }

    pub fn fields_with_nulls(&self) -> HashSet<i32> {
        self.with_nulls.lock().expect("no panic holds the lock").clone()
    }

    /// The order of keyed rows that keeps each partition together. `None` if any order will do.
    pub fn ordering(&self) -> Option<LexOrdering> {
        LexOrdering::new(self.key_columns(&self.keys).map(|(column, key)| PhysicalSortExpr::new(column, key.order)))
    }

    /// The keys that tell partitions apart.
    pub fn partitioning(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.key_columns(self.partition_keys()).map(|(column, _)| column).collect()
    }

    fn key_columns<'a>(&self, keys: &'a [Key]) -> impl Iterator<Item = (Arc<dyn PhysicalExpr>, &'a Key)> {
        let varying = (self.parts.len()..).zip(keys).filter(|(_, key)| !key.route.is_empty());
        varying.map(|(at, key)| (Arc::new(ColumnExpr::new("key", at)) as _, key))
    }

    /// Casts rows to the table's columns, checks them, and turns them into rows of `keyed`.
    pub fn add_keys(&self, batch: &RecordBatch) -> DataFusionResult<RecordBatch> {
        let columns = &self.definition.schema.columns;
        if batch.num_columns() != columns.len() {
            return Err(internal_datafusion_err!("{} values for {} columns", batch.num_columns(), columns.len()));
        }
        let inputs = batch.columns().iter().zip(columns).map(|(array, column)| {
            let (values, outcomes) = assign(array, column, CastKind::Insert)?;
            outcomes.check().map(|()| values)
        });
        let inputs = inputs.collect::<DataFusionResult<Vec<_>>>()?;
        self.check(&inputs)?;
        let stored = self.parts.iter().map(|part| part.build(&inputs, batch.num_rows()));
        let keys = self.keys.iter().map(|key| key.values(self, &inputs, batch.num_rows()));
        Ok(RecordBatch::try_new(self.keyed.clone(), stored.chain(keys).collect::<DataFusionResult<_>>()?)?)
    }

    /// The `stored_columns` of rows that have been checked already.
    pub fn to_stored(&self, columns: &[ArrayRef]) -> DataFusionResult<Vec<ArrayRef>> {
        self.parts.iter().map(|part| part.build(columns, columns.first().map_or(0, |first| first.len()))).collect()
    }

    /// Cuts ordered rows of `keyed` into runs of one partition: its values, and the stored columns.
    pub fn runs(&self, batch: &RecordBatch) -> DataFusionResult<Vec<(Vec<ScalarValue>, RecordBatch)>> {
        let stored = batch.project(&Vec::from_iter(0..self.parts.len()))?;
        let keys = &batch.columns()[self.parts.len()..][..self.partition_keys().len()];
        if batch.num_rows() == 0 {
            return Ok(vec![]);
        } else if keys.is_empty() {
            return Ok(vec![(vec![], stored)]);
        }
        let run = |rows: std::ops::Range<usize>| {
            let values = keys.iter().map(|key| ScalarValue::try_from_array(key, rows.start));
            Ok((values.collect::<DataFusionResult<_>>()?, stored.slice(rows.start, rows.len())))
        };
        partition(keys)?.ranges().into_iter().map(run).collect()
    }

    fn check(&self, inputs: &[ArrayRef]) -> Result<()> {
        let schema = &self.definition.schema;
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
                } else if nulls < values.len() && !self.stored_ids.contains(&field.id) {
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

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Layout").field("table", &self.table.name).finish_non_exhaustive()
    }
}

fn route<'a>(mut siblings: &[Column], path: impl Iterator<Item = &'a Column>) -> Option<Vec<usize>> {
    let step = |field: &Column| {
        let position = siblings.iter().position(|sibling| sibling.id == field.id)?;
        siblings = siblings[position].ty.children();
        Some(position)
    };
    path.map(step).collect()
}

impl Key {
    fn result_type(&self) -> Type {
        result_type(&self.transform, &self.source_type)
    }

    fn values(&self, layout: &Layout, inputs: &[ArrayRef], rows: usize) -> DataFusionResult<ArrayRef> {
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
        let source = Reshape::Cast(arrow_type(&self.source_type)).apply(&source)?;
        apply_transform(&self.transform, &source).map_err(|why| {
            let name = &layout.table.name;
            let term = layout.definition.term(&self.transform, self.source_id);
            let fix = "Widen the column, or choose another transform";
            Error::Invalid(format!("Cannot write to {name}: under {term}, {why}. {fix}. No row was added.")).into()
        })
    }
}
