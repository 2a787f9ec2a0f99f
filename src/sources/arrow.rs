//! Arrow schemas, which is how DataFusion describes tables, queries and data files.

use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};

use super::walk::Walk;
use crate::error::Result;
use crate::evolve::model::{Column, Fit, Target, Type};

impl Target {
    /// A table that can hold data of this schema, as `SCHEMA OF` a query says: columns are added as
    /// optional, widened and relaxed, and what Arrow cannot express stays. Names match in any letter case.
    ///
    /// Fails, naming the column, on a repeated name or a type that no Iceberg type holds.
    pub fn from_arrow(schema: &Schema) -> Result<Self> {
        Ok(Self { fit: Fit::Data, ..Self::new(columns(&mut Walk::default(), schema.fields())?) })
    }
}

fn columns(walk: &mut Walk, fields: &Fields) -> Result<Vec<Column>> {
    walk.columns(
        fields,
        |field| field.name().as_str(),
        |walk, name, field| Ok(Column { any_case: true, ..column(walk, name, field)? }),
    )
}

fn column(walk: &mut Walk, name: &str, field: &Field) -> Result<Column> {
    let ty = walk.enter(name, |walk| match field.extension_type_name() {
        Some("arrow.uuid") => Ok(Type::Uuid),
        Some("arrow.parquet.variant") => Ok(Type::Variant),
        _ => convert(walk, field.data_type()),
    })?;
    let required = !field.is_nullable() && ty != Type::Unknown;
    Ok(Column::new(name, ty).with_required(required))
}

fn convert(walk: &mut Walk, source: &DataType) -> Result<Type> {
    use DataType::*;
    Ok(match source {
        Null => Type::Unknown,
        Boolean => Type::Boolean,
        Int8 | Int16 | Int32 | UInt8 | UInt16 => Type::Int,
        Int64 | UInt32 => Type::Long,
        UInt64 => Type::Decimal { precision: 20, scale: 0 },
        Float16 | Float32 => Type::Float,
        Float64 => Type::Double,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => walk.decimal((*precision).into(), (*scale).into())?,
        Date32 | Date64 => Type::Date,
        Time32(_) | Time64(_) => Type::Time,
        Timestamp(TimeUnit::Nanosecond, None) => Type::TimestampNs,
        Timestamp(TimeUnit::Nanosecond, Some(_)) => Type::TimestamptzNs,
        Timestamp(_, None) => Type::Timestamp,
        Timestamp(_, Some(_)) => Type::Timestamptz,
        Utf8 | LargeUtf8 | Utf8View => Type::String,
        Binary | LargeBinary | BinaryView => Type::Binary,
        FixedSizeBinary(length @ 1..) => Type::Fixed(length.unsigned_abs()),
        FixedSizeBinary(_) => Type::Binary,
        Dictionary(_, values) => convert(walk, values)?,
        RunEndEncoded(_, values) => convert(walk, values.data_type())?,
        Struct(fields) => Type::Struct(columns(walk, fields)?),
        List(element) | LargeList(element) | ListView(element) | LargeListView(element) | FixedSizeList(element, _) => {
            Type::List(Box::new(column(walk, "element", element)?))
        }
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => Type::Map(Box::new([
                column(walk, "key", &pair[0])?.with_required(true),
                column(walk, "value", &pair[1])?,
            ])),
            _ => return Err(walk.fault("is a map whose entries are not a key and a value.")),
        },
        Duration(_) | Interval(_) => return Err(walk.unmapped(source, "Cast it to a number or a string.")),
        Union(..) => return Err(walk.unmapped("Union", "Use a struct with a field for each case.")),
    })
}
