//! Casts from JSON text. It is taken apart a level at a time, and stays text to the end, so numbers keep their digits.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, StringViewArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::nested::{self, FieldNames, default_of};
use super::{CastKind, Conversion, Destination, Report, Step, variant};
use crate::evolve::model::Name;
use crate::exec::values::arrays::{shown, texts};
use crate::exec::values::family::{Family, map_entry};
use crate::exec::values::refuse;
use crate::table::format::{abridge, list_item};

#[derive(Debug)]
pub(super) enum FromJson {
    /// Each field has the value that it gets where an object lacks its key.
    Struct(FieldNames, Vec<(Conversion, ScalarValue)>),
    List(Conversion),
    Map([Conversion; 2]),
    Variant,
    /// Casts a string's text, and any other value as the JSON spells it.
    Scalar(Conversion),
}

/// The members of an object in order, with any key that is repeated.
pub(in crate::exec::values) struct JsonObject<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Deserialize<'a> for JsonObject<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Members;
        impl<'a> Visitor<'a> for Members {
            type Value = JsonObject<'a>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
                let mut members = vec![];
                while let Some((Key(key), value)) = object.next_entry()? {
                    members.push((key, value));
                }
                Ok(JsonObject(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

/// A string's text, and any other value as it is spelt. `None` for a string that is not valid.
pub(in crate::exec::values) fn unquoted(value: &RawValue) -> Option<Cow<'_, str>> {
    Some(match value.get().strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(text) if text.contains('\\') => serde_json::from_str::<String>(value.get()).ok()?.into(),
        text => text.unwrap_or(value.get()).into(),
    })
}

impl FromJson {
    pub fn new(to: &Destination) -> Result<Self> {
        let part = |to: Destination| {
            Ok::<_, datafusion::error::DataFusionError>(Conversion::of(Step::FromJson(Self::new(&to)?.into()), &to))
        };
        Ok(match (to.family(), &to.ty) {
            (Family::Variant, _) => Self::Variant,
            (Family::Struct, DataType::Struct(fields)) => {
                let parts = fields.iter().enumerate().map(|(at, field)| {
                    let to = to.child(at, field.name(), field.data_type());
                    Ok((part(to.clone())?, default_of(&to)?))
                });
                Self::Struct(FieldNames::of(fields), parts.collect::<Result<_>>()?)
            }
            (_, ty) if let Some(item) = list_item(ty) => Self::List(part(to.child(0, "element", item.data_type()))?),
            (_, ty) if let Some([key, value]) = map_entry(ty) => {
                // As a step of its own, it has the keys checked even if they stay text.
                let key = to.child(0, "key", key);
                let from_text = Conversion::new(&DataType::Utf8View, &key)?;
                let checked = Conversion::of(Step::Through(|keys, _| Ok(keys.clone()), from_text.into()), &key);
                Self::Map([checked, part(to.child(1, "value", value))?])
            }
            (Family::Binary, _) if !to.is_uuid() => {
                refuse!("JSON has no bytes for {}. Read a STRING, and decode it with unbase64 or unhex.", to.path)
            }
            _ => Self::Scalar(Conversion::new(&DataType::Utf8View, to)?),
        })
    }

    pub fn apply(&self, values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
        let texts = &texts(values)?;
        let rows = texts.len();
        match self {
            Self::Variant => {
                let documents = parsed::<&RawValue>(texts, report, "it is not JSON", false);
                variant::from_json(&documents, texts, report)
            }
            Self::Scalar(conversion) => {
                let wants_string = Family::of(report.to).is_temporal();
                let values = parsed::<&RawValue>(texts, report, "it is not JSON", true);
                let scalars = values.into_iter().enumerate().map(|(row, value)| {
                    let text = unquoted(value?).filter(|_| !wants_string || value.is_some_and(is_string));
                    text.or_else(|| report.misfit(row, || shown(texts, row), ""))
                });
                let scalars: ArrayRef = Arc::new(scalars.collect::<StringViewArray>());
                conversion.apply(&scalars, report.outcomes)
            }
            Self::List(element) => {
                let lists = parsed::<Vec<&RawValue>>(texts, report, "it is no JSON array", true);
                let items = json_texts(lists.iter().flatten().flatten().map(|item| Some(*item)));
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
                nested::list(element, &items, offsets, absent(&lists), report)
            }
            Self::Map(halves) => {
                let objects = parsed::<JsonObject>(texts, report, "it is no JSON object", true);
                let members = || objects.iter().flatten().flat_map(|object| &object.0);
                let keys: ArrayRef = Arc::new(members().map(|(key, _)| Some(key)).collect::<StringViewArray>());
                let values = json_texts(members().map(|(_, value)| Some(*value)));
                let lengths = objects.iter().map(|object| object.as_ref().map_or(0, |object| object.0.len()));
                nested::map(halves, [&keys, &values], OffsetBuffer::from_lengths(lengths), absent(&objects), report)
            }
            Self::Struct(names, parts) => {
                let objects = parsed::<JsonObject>(texts, report, "it is no JSON object", true);
                let mut fields = vec![vec![None; rows]; parts.len()];
                for (row, object) in objects.iter().enumerate() {
                    for (key, value) in object.iter().flat_map(|object| &object.0) {
                        let name = || Name::exact(abridge(key));
                        match names.position(key) {
                            Some(at) if fields[at][row].replace(*value).is_some() => {
                                report.misfit::<()>(row, || shown(texts, row), &format!("it has {} twice", name()));
                            }
                            None if value.get() != "null" => report.leave_out(row, || name().to_string()),
                            _ => {}
                        }
                    }
                }
                let fields = fields.iter().zip(parts).map(|(given, (conversion, default))| {
                    let values = conversion.apply(&json_texts(given.iter().copied()), report.outcomes)?;
                    if default.is_null() {
                        return Ok(values);
                    }
                    let has_key: BooleanArray = given.iter().map(|value| Some(value.is_some())).collect();
                    Ok(zip(&has_key, &values, &default.to_scalar()?)?)
                });
                nested::structs(fields.collect::<Result<_>>()?, rows, absent(&objects).as_ref(), report.to)
            }
        }
    }
}

/// Each row's JSON as a `T`. With `null_is_none`, JSON's `null` is NULL.
fn parsed<'a, T: Deserialize<'a>>(
    texts: &'a StringViewArray,
    report: &mut Report,
    why_not: &str,
    null_is_none: bool,
) -> Vec<Option<T>> {
    let is_load = report.kind == CastKind::Load;
    let is_null = |text: &str| (null_is_none && text.trim() == "null") || (is_load && text.trim().is_empty());
    let parse = |(row, text): (usize, Option<&'a str>)| {
        let value = serde_json::from_str(text.filter(|text| !is_null(text))?);
        value.ok().or_else(|| report.misfit(row, || shown(texts, row), why_not))
    };
    texts.iter().enumerate().map(parse).collect()
}

fn is_string(value: &RawValue) -> bool {
    value.get().starts_with('"')
}

fn json_texts<'a>(values: impl Iterator<Item = Option<&'a RawValue>>) -> ArrayRef {
    Arc::new(values.map(|value| value.map(RawValue::get)).collect::<StringViewArray>())
}

fn absent<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    values.iter().any(Option::is_none).then(|| values.iter().map(Option::is_some).collect())
}
