//! Avro schemas.

mod prepare;

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, EnumSchema, FixedSchema, Name, RecordSchema};
use itertools::Itertools;
use serde_json::Value;

use self::prepare::{CONNECT_TYPE, IS_MAP, prepare};
use super::walk::{Walk, commented, typed};
use super::{Context, connect};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, Fit, Origin, Target, Type};

/// The chosen record of an `.avsc` file. One inside another is taken only by `NAMED`.
pub(super) fn parse(text: &str, context: &Context) -> Result<Target> {
    let json = prepare(text, &context.folder)?;
    let schema = Schema::parse(&json).map_err(|error| Error::Invalid(format!("It is not valid Avro: {error}.")))?;
    let mut converter = Converter::default();
    converter.register(&schema);
    let candidates = match context.choice.named {
        Some(_) => converter.named.values().copied().sorted_by_key(|it| it.name().map(ToString::to_string)).collect(),
        None => variants(&schema).iter().collect_vec(),
    };
    let records = candidates.into_iter().filter_map(|schema| match schema {
        Schema::Record(record) => Some(record),
        _ => None,
    });
    let names = |record: &&RecordSchema| vec![record.name.name.clone(), record.name.to_string()];
    let record = context.choice.pick(records.collect(), "record", names)?;
    Ok(Target { fit: Fit::Records, ..Target::new(converter.fields(&mut Walk::default(), record)?) })
}

fn variants(schema: &Schema) -> &[Schema] {
    match schema {
        Schema::Union(union) => union.variants(),
        other => std::slice::from_ref(other),
    }
}

#[derive(Default)]
struct Converter<'a> {
    named: HashMap<&'a Name, &'a Schema>,
    /// The records that enclose the current field.
    open: Vec<&'a Name>,
}

impl<'a> Converter<'a> {
    /// Notes every named type, for the fields that refer to one.
    fn register(&mut self, schema: &'a Schema) {
        match schema {
            Schema::Record(RecordSchema { name, fields, .. }) => {
                self.named.insert(name, schema);
                for field in fields {
                    self.register(&field.schema);
                }
            }
            Schema::Enum(EnumSchema { name, .. }) | Schema::Fixed(FixedSchema { name, .. }) => {
                self.named.insert(name, schema);
            }
            Schema::Decimal(DecimalSchema { inner, .. }) => {
                if let Schema::Fixed(fixed) = &**inner {
                    self.named.insert(&fixed.name, schema);
                }
            }
            Schema::Array(array) => self.register(&array.items),
            Schema::Map(map) => self.register(&map.types),
            Schema::Union(union) => {
                for variant in union.variants() {
                    self.register(variant);
                }
            }
            _ => {}
        }
    }

    fn fields(&mut self, walk: &mut Walk, record: &'a RecordSchema) -> Result<Vec<Column>> {
        if self.open.contains(&&record.name) {
            let name = &record.name.name;
            return Err(walk.fault(format_args!("is recursive: {name} contains itself. A table needs a fixed depth.")));
        }
        self.open.push(&record.name);
        let columns = record.fields.iter().map(|field| {
            // Iceberg keeps here a name that Avro does not allow.
            let name = field.custom_attributes.get("iceberg-field-name").and_then(|name| name.as_str());
            let column =
                commented(self.column(walk, name.unwrap_or(&field.name), &field.schema)?, field.doc.as_deref());
            let aliases = field.aliases.clone().filter(|aliases| !aliases.is_empty());
            Ok(Column {
                origin: aliases.map(Vec::into_boxed_slice).map_or(Origin::SameName, Origin::Aliases),
                ..column
            })
        });
        let columns = columns.collect();
        self.open.pop();
        columns
    }

    fn column(&mut self, walk: &mut Walk, name: &str, schema: &'a Schema) -> Result<Column> {
        let (nulls, others): (Vec<_>, Vec<_>) = variants(schema).iter().partition(|ty| matches!(ty, Schema::Null));
        let column = walk.enter(name, |walk| match others[..] {
            [] => Ok(typed(Type::Unknown)),
            [only] => self.value(walk, only),
            _ => Err(walk.fault(
                "is a union of several types, which no Iceberg type holds. Use a record with a field for each.",
            )),
        })?;
        Ok(Column { name: name.into(), ..column.with_required(nulls.is_empty()) })
    }

    /// The column for a type that is no union, and may be a logical type of Kafka Connect's.
    fn value(&mut self, walk: &mut Walk, schema: &'a Schema) -> Result<Column> {
        let (name, parameters, literal) = match self.defined(schema) {
            Schema::Array(array) if let Some(ty) = array.attributes.get(CONNECT_TYPE) => {
                (ty["name"].as_str().unwrap_or_default().to_owned(), &ty["parameters"], &*array.items)
            }
            Schema::Record(record) => (record.name.to_string(), &Value::Null, schema),
            _ => return self.convert(walk, schema).map(typed),
        };
        let literal = typed(self.convert(walk, literal)?);
        Ok(connect::logical(walk, &name, parameters, literal))
    }

    fn defined(&self, schema: &'a Schema) -> &'a Schema {
        match schema {
            // The parser forgets the name of a fixed that is a UUID or a duration, and a duration is refused.
            Schema::Ref { name } => self.named.get(name).copied().unwrap_or(&Schema::Uuid),
            other => other,
        }
    }

    fn convert(&mut self, walk: &mut Walk, schema: &'a Schema) -> Result<Type> {
        let number = |number: usize| i64::try_from(number).unwrap_or(i64::MAX);
        Ok(match schema {
            Schema::Null => Type::Unknown,
            Schema::Boolean => Type::Boolean,
            Schema::Int => Type::Int,
            Schema::Long => Type::Long,
            Schema::Float => Type::Float,
            Schema::Double => Type::Double,
            Schema::Bytes => Type::Binary,
            Schema::String | Schema::Enum(_) => Type::String,
            Schema::Uuid => Type::Uuid,
            Schema::Date => Type::Date,
            Schema::TimeMillis | Schema::TimeMicros => Type::Time,
            Schema::TimestampMillis | Schema::TimestampMicros => Type::Timestamptz,
            Schema::TimestampNanos => Type::TimestamptzNs,
            Schema::LocalTimestampMillis | Schema::LocalTimestampMicros => Type::Timestamp,
            Schema::LocalTimestampNanos => Type::TimestampNs,
            Schema::Decimal(decimal) => walk.decimal(number(decimal.precision), number(decimal.scale))?,
            Schema::Fixed(FixedSchema { size, .. }) => match i32::try_from(*size) {
                Ok(length @ 1..) => Type::Fixed(length.unsigned_abs()),
                _ => return Err(walk.unmapped(format_args!("fixed({size})"), "Use bytes.")),
            },
            Schema::Record(record) => Type::Struct(self.fields(walk, record)?),
            Schema::Array(array)
                if array.attributes.contains_key(IS_MAP)
                    && let Schema::Record(RecordSchema { fields, .. }) = self.defined(&array.items)
                    && let [key, value] = &fields[..] =>
            {
                let key = self.column(walk, "key", &key.schema)?.with_required(true);
                Type::Map(Box::new([key, self.column(walk, "value", &value.schema)?]))
            }
            Schema::Array(array) => Type::List(Box::new(self.column(walk, "element", &array.items)?)),
            Schema::Map(map) => {
                let key = Column::new("key", Type::String).with_required(true);
                Type::Map(Box::new([key, self.column(walk, "value", &map.types)?]))
            }
            Schema::Ref { .. } => self.convert(walk, self.defined(schema))?,
            Schema::BigDecimal => return Err(walk.unmapped("big-decimal", "Use a decimal with a precision.")),
            Schema::Duration => return Err(walk.unmapped("duration", "Use a number or a string.")),
            Schema::Union(_) => invalid!("It is not valid Avro: a union contains a union."),
        })
    }
}
