//! The part of a schema that goes into data files, in the iceberg crate's terms.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields, Schema as ArrowSchema};
use datafusion::common::ScalarValue;
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{self, ListType, MapType, NestedField, NestedFieldRef, StructType};

use crate::error::Result;
use crate::evolve::model::{Column, Type};
use crate::table::format::{Part, Reshape};

/// `column` without the fields that the Parquet writer cannot store, which may only be given NULL.
pub(crate) fn storable(column: &Column) -> Option<Column> {
    Some(column.with_type(match &column.ty {
        Type::Unknown | Type::Variant | Type::Geometry { .. } | Type::Geography { .. } => return None,
        Type::Struct(fields) => {
            let stored: Vec<_> = fields.iter().filter_map(storable).collect();
            if stored.is_empty() {
                return None;
            }
            Type::Struct(stored)
        }
        Type::List(element) => Type::List(storable(element)?.into()),
        Type::Map(entry) => Type::Map([storable(&entry[0])?, storable(&entry[1])?].into()),
        primitive => primitive.clone(),
    }))
}

/// The Arrow schema, with field IDs, in which [`storable`] columns are written.
pub(crate) fn stored_schema(columns: &[Column]) -> Result<ArrowSchema> {
    Ok(schema_to_arrow_schema(&spec::Schema::builder().with_fields(columns.iter().filter_map(stored_field)).build()?)?)
}

fn stored_field(column: &Column) -> Option<NestedFieldRef> {
    let ty = match &column.ty {
        Type::Struct(fields) => spec::Type::Struct(StructType::new(fields.iter().filter_map(stored_field).collect())),
        Type::List(element) => spec::Type::List(ListType::new(stored_field(element)?)),
        Type::Map(entry) => spec::Type::Map(MapType::new(stored_field(&entry[0])?, stored_field(&entry[1])?)),
        primitive => spec::Type::Primitive(serde_json::to_value(primitive).and_then(serde_json::from_value).ok()?),
    };
    Some(Arc::new(NestedField::new(column.id, &column.name, ty, column.required)))
}

/// The parts that make the writer's `fields` of `columns`, of which they are a subset in the same order.
pub(crate) fn to_stored(columns: &[Column], fields: &Fields) -> Vec<Part> {
    let mut columns = columns.iter().enumerate();
    let part = |field: &FieldRef| match columns.find(|(_, column)| column.name == *field.name()) {
        Some((position, column)) => Part::Input(position, reshape(column, field.data_type())),
        None => Part::Constant(ScalarValue::Null),
    };
    fields.iter().map(part).collect()
}

fn reshape(column: &Column, ty: &DataType) -> Reshape {
    match (&column.ty, ty) {
        (Type::List(element), DataType::List(field)) => {
            Reshape::List(field.clone(), reshape(element, field.data_type()).into())
        }
        (Type::Map(_), DataType::Map(entries, _)) => {
            Reshape::Map(entries.clone(), reshape(column, entries.data_type()).into())
        }
        (_, DataType::Struct(fields)) => Reshape::Struct(fields.clone(), to_stored(column.ty.children(), fields)),
        _ => Reshape::Cast(ty.clone()),
    }
}
