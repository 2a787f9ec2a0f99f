//! Iceberg's types and default values in Arrow's terms.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListArray, MapArray, StructArray, new_empty_array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema as ArrowSchema, SchemaRef, TimeUnit};
use datafusion::common::{Result as DataFusionResult, ScalarValue, exec_datafusion_err};
use serde_json::Value;

use super::literal::Literal;
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, Constant, LONGEST_FIXED, Name, Schema, Type, ticks};

/// The schema that queries see.
///
/// Nested fields are nullable even when they are required, because DataFusion refuses to cast a nullable
/// field to one that is not, whatever its values. An `INSERT` checks the values instead.
pub(crate) fn arrow_schema(schema: &Schema) -> Result<SchemaRef> {
    for field in schema.fields() {
        let fits = match field.ty {
            Type::Fixed(length) => length <= LONGEST_FIXED,
            Type::Decimal { scale, .. } => scale <= 38,
            _ => true,
        };
        if !fits {
            invalid!("{} has the type {}, which Arrow cannot hold.", Name::exact(&field.name), field.ty);
        }
    }
    let field = |column: &Column| Field::new(&column.name, column_type(&column.ty), !column.required);
    Ok(Arc::new(ArrowSchema::new(schema.columns.iter().map(field).collect::<Fields>())))
}

/// The schema of these columns as queries see them, but with room for the nulls of a file that lacks a required one.
pub(crate) fn nullable_schema(columns: &[Column]) -> SchemaRef {
    let fields = columns.iter().map(|column| Field::new(&column.name, column_type(&column.ty), true));
    Arc::new(ArrowSchema::new(fields.collect::<Fields>()))
}

/// The type of a top-level column. As in DataFusion's own Parquet tables, only these strings are views.
pub(crate) fn column_type(ty: &Type) -> DataType {
    if *ty == Type::String { DataType::Utf8View } else { arrow_type(ty) }
}

pub(crate) fn arrow_type(ty: &Type) -> DataType {
    let utc = || Some("UTC".into());
    match ty {
        Type::Boolean => DataType::Boolean,
        Type::Int => DataType::Int32,
        Type::Long => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, utc()),
        Type::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Type::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, utc()),
        Type::String => DataType::Utf8,
        Type::Uuid => DataType::FixedSizeBinary(16),
        Type::Fixed(length) => DataType::FixedSizeBinary(*length as i32),
        Type::Binary | Type::Geometry { .. } | Type::Geography { .. } => DataType::Binary,
        Type::Unknown => DataType::Null,
        Type::Variant => DataType::Struct(variant_fields()),
        Type::Struct(fields) => DataType::Struct(struct_fields(fields)),
        Type::List(element) => DataType::List(element_field(element)),
        Type::Map(entry) => DataType::Map(entries_field(entry), false),
    }
}

pub(crate) fn variant_fields() -> Fields {
    ["metadata", "value"].into_iter().map(|name| Field::new(name, DataType::Binary, true)).collect()
}

pub(crate) fn struct_fields(fields: &[Column]) -> Fields {
    fields.iter().map(|field| Field::new(&field.name, arrow_type(&field.ty), true)).collect()
}

pub(crate) fn element_field(element: &Column) -> FieldRef {
    Arc::new(Field::new_list_field(arrow_type(&element.ty), true))
}

/// The field of the elements, if this is any of Arrow's kinds of list.
pub(crate) fn list_item(ty: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match ty {
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => Some(item),
        _ => None,
    }
}

pub(crate) fn entry_fields([key, value]: &[Column; 2]) -> Fields {
    vec![Field::new("key", arrow_type(&key.ty), false), Field::new("value", arrow_type(&value.ty), true)].into()
}

pub(crate) fn entries_field(entry: &[Column; 2]) -> FieldRef {
    Arc::new(Field::new_struct("entries", entry_fields(entry), false))
}

/// One of a column's two defaults, or NULL. `pick` says which, also for the fields that a struct's default omits.
pub(crate) fn default_value(column: &Column, pick: fn(&Column) -> &Option<Box<Value>>) -> Result<ScalarValue> {
    let json = pick(column).as_deref().unwrap_or(&Value::Null);
    from_json(json, &column.ty, pick).map_err(|_| {
        Error::Invalid(format!("The default of {}, {json}, is not of type {}.", Name::exact(&column.name), column.ty))
    })
}

fn from_json(json: &Value, ty: &Type, pick: fn(&Column) -> &Option<Box<Value>>) -> DataFusionResult<ScalarValue> {
    let misfit = || exec_datafusion_err!("{json} is not of type {ty}");
    let array = |json: &Value, child: &Column| -> DataFusionResult<ArrayRef> {
        let items = json.as_array().ok_or_else(misfit)?.iter().map(|item| from_json(item, &child.ty, pick));
        let items = items.collect::<DataFusionResult<Vec<_>>>()?;
        if items.is_empty() { Ok(new_empty_array(&arrow_type(&child.ty))) } else { ScalarValue::iter_to_array(items) }
    };
    Ok(match ty {
        _ if json.is_null() => ScalarValue::try_new_null(&arrow_type(ty))?,
        Type::Struct(fields) => {
            let child = |field: &Column| {
                let json = json.get(field.id.to_string()).or(pick(field).as_deref()).unwrap_or(&Value::Null);
                from_json(json, &field.ty, pick)?.to_array()
            };
            let children = fields.iter().map(child).collect::<DataFusionResult<_>>()?;
            ScalarValue::Struct(StructArray::try_new_with_length(struct_fields(fields), children, None, 1)?.into())
        }
        Type::List(element) => {
            let values = array(json, element)?;
            let offsets = OffsetBuffer::from_lengths([values.len()]);
            ScalarValue::List(ListArray::try_new(element_field(element), offsets, values, None)?.into())
        }
        Type::Map(entry) => {
            let keys = array(&json["keys"], &entry[0])?;
            let values = array(&json["values"], &entry[1])?;
            let offsets = OffsetBuffer::from_lengths([keys.len()]);
            let entries = StructArray::try_new(entry_fields(entry), vec![keys, values], None)?;
            ScalarValue::Map(MapArray::try_new(entries_field(entry), offsets, entries, None, false)?.into())
        }
        _ => match Constant::from_json(json, ty).ok_or_else(misfit)? {
            Constant::Boolean(value) => value.into(),
            Constant::Bytes(bytes) => ScalarValue::Binary(Some(bytes)).cast_to(&arrow_type(ty))?,
            Constant::Text(text) if *ty == Type::Uuid => {
                ScalarValue::FixedSizeBinary(16, Some(text.parse::<uuid::Uuid>().map_err(|_| misfit())?.into()))
            }
            // Arrow parses only years of four digits.
            Constant::Text(text) if arrow_type(ty).is_temporal() && *ty != Type::Time => {
                ticks(&text, ty).and_then(|ticks| Literal::Long(ticks).typed(&arrow_type(ty))).ok_or_else(misfit)?
            }
            Constant::Number(text) | Constant::Text(text) => ScalarValue::try_from_string(text, &arrow_type(ty))?,
        },
    })
}
