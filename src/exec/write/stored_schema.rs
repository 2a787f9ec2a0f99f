//! The part of a schema that goes into data files, in the iceberg crate's terms.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema as ArrowSchema};
use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::{ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY};
use datafusion::parquet::basic::{LogicalType, Type as PhysicalType};
use datafusion::parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{self, ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, StructType};

use crate::error::Result;
use crate::evolve::model::{Column, Type};
use crate::table::format::{Part, Reshape, variant_fields};

const EXTENSION_NAME: &str = "ARROW:extension:name";
const UUID: &str = "arrow.uuid";
const VARIANT: &str = "arrow.parquet.variant";

/// `column` without the fields that the Parquet writer cannot store, which may only be given NULL.
pub(crate) fn storable(column: &Column) -> Option<Column> {
    Some(column.with_type(match &column.ty {
        Type::Unknown | Type::Geometry { .. } | Type::Geography { .. } => return None,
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
    let schema = spec::Schema::builder().with_fields(columns.iter().filter_map(stored_field)).build()?;
    Ok(ArrowSchema::new(with_extensions(schema_to_arrow_schema(&schema)?.fields(), columns)))
}

/// The fields of `columns`, with UUIDs and variants marked. A variant is a struct of two parts, which have no IDs.
fn with_extensions(fields: &Fields, columns: &[Column]) -> Fields {
    fields.iter().zip(columns).map(|(field, column)| with_extension(field, column)).collect()
}

fn with_extension(field: &FieldRef, column: &Column) -> FieldRef {
    let mut field = field.as_ref().clone();
    let ty = match (&column.ty, field.data_type()) {
        (Type::Variant, _) => {
            field.metadata_mut().insert(EXTENSION_NAME.into(), VARIANT.into());
            DataType::Struct(variant_fields().iter().map(|part| part.as_ref().clone().with_nullable(false)).collect())
        }
        (Type::Uuid, _) => {
            field.metadata_mut().insert(EXTENSION_NAME.into(), UUID.into());
            DataType::FixedSizeBinary(16)
        }
        (Type::List(element), DataType::List(inner)) => DataType::List(with_extension(inner, element)),
        (Type::Map(_), DataType::Map(entries, is_sorted)) => DataType::Map(with_extension(entries, column), *is_sorted),
        (ty, DataType::Struct(inner)) => DataType::Struct(with_extensions(inner, ty.children())),
        (_, ty) => ty.clone(),
    };
    field.with_data_type(ty).into()
}

/// The Parquet schema of `schema`, as Iceberg's specification has it. Without their annotations, a reader may take a
/// variant for a struct and a UUID for bytes.
pub(super) fn parquet_schema(schema: &ArrowSchema) -> Result<SchemaDescriptor> {
    let annotation = |field: &Field| {
        let ty = match field.extension_type_name()? {
            UUID => LogicalType::Uuid,
            VARIANT => LogicalType::Variant { specification_version: Some(1) },
            _ => return None,
        };
        Some((field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()?, ty))
    };
    let annotations = schema.flattened_fields().into_iter().filter_map(annotation).collect();
    let plain = ArrowSchemaConverter::new().schema_root("table").convert(schema)?;
    Ok(SchemaDescriptor::new(annotated(&plain.root_schema_ptr(), &annotations)?))
}

fn annotated(node: &TypePtr, annotations: &HashMap<i32, LogicalType>) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    let logical = id.and_then(|id| annotations.get(&id)).or(info.logical_type_ref()).cloned();
    let ParquetType::GroupType { fields, .. } = &**node else {
        let leaf = |physical| ParquetType::primitive_type_builder(info.name(), physical);
        let leaf = match logical {
            Some(LogicalType::Uuid) => leaf(PhysicalType::FIXED_LEN_BYTE_ARRAY).with_length(16),
            // The `parquet` crate gives one digit 64 bits.
            Some(LogicalType::Decimal { precision: 1, scale }) => {
                leaf(PhysicalType::INT32).with_precision(1).with_scale(scale)
            }
            _ => return Ok(node.clone()),
        };
        return Ok(Arc::new(leaf.with_id(id).with_repetition(info.repetition()).with_logical_type(logical).build()?));
    };
    let mut group = ParquetType::group_type_builder(info.name())
        .with_id(id)
        .with_logical_type(logical)
        .with_fields(fields.iter().map(|field| annotated(field, annotations)).collect::<Result<_>>()?);
    if info.has_repetition() {
        group = group.with_repetition(info.repetition());
    }
    Ok(Arc::new(group.build()?))
}

fn stored_field(column: &Column) -> Option<NestedFieldRef> {
    let ty = match &column.ty {
        Type::Struct(fields) => spec::Type::Struct(StructType::new(fields.iter().filter_map(stored_field).collect())),
        Type::List(element) => spec::Type::List(ListType::new(stored_field(element)?)),
        Type::Map(entry) => spec::Type::Map(MapType::new(stored_field(&entry[0])?, stored_field(&entry[1])?)),
        // It keeps the place for `with_extensions`.
        Type::Variant => spec::Type::Primitive(PrimitiveType::Binary),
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
        (Type::Variant, DataType::Struct(parts)) => {
            Reshape::Struct(parts.clone(), [0, 1].map(|at| Part::Input(at, Reshape::Cast(DataType::Binary))).into())
        }
        (_, DataType::Struct(fields)) => Reshape::Struct(fields.clone(), to_stored(column.ty.children(), fields)),
        _ => Reshape::Cast(ty.clone()),
    }
}
