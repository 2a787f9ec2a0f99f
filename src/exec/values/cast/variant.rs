//! `VARIANT` values, from and to JSON.

use std::fmt::Write;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringViewArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4, VariantDecimal8, VariantDecimal16,
};
use serde_json::value::RawValue;

use super::nested::structs;
use super::numbers::prints_as;
use super::to_json::{write_float, write_string};
use super::{JsonObject, Report, unquoted};
use crate::evolve::model::{MAX_DEPTH, Numeral};
use crate::exec::values::arrays::{in_form, shown};
use crate::exec::values::family::Family;

const TOO_DEEP: &str = "it is nested more than 100 levels deep, which is the limit";
const NOT_JSON: &str = "it is not JSON";

/// Whether this is a struct of a variant's two parts, as a Parquet file has it.
pub(super) fn is_encoded(ty: &DataType) -> bool {
    let DataType::Struct(fields) = ty else { return false };
    fields.iter().map(|field| field.name()).sorted().eq(["metadata", "value"])
        && fields.iter().all(|field| Family::of(field.data_type()) == Family::Binary)
}

pub(super) fn from_encoded(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let parts = ["metadata", "value"].iter().filter_map(|name| values.as_struct().column_by_name(name));
    let parts: Vec<_> = parts.map(|part| in_form(part, &DataType::Binary)).try_collect()?;
    for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
        if Variant::try_new(parts[0].as_binary::<i32>().value(row), parts[1].as_binary::<i32>().value(row)).is_err() {
            report.refuse::<()>(row, || shown(values, row), "these bytes are no variant");
        }
    }
    structs(parts, values.len(), values.nulls(), report.to)
}

pub(super) fn from_json(
    documents: &[Option<&RawValue>],
    texts: &StringViewArray,
    report: &mut Report,
) -> Result<ArrayRef> {
    let variants = documents.iter().enumerate().map(|(row, document)| {
        let mut builder = VariantBuilder::new();
        match append((*document)?, &mut builder, 0) {
            Ok(is_exact) => report.keeps(row, is_exact, || shown(texts, row)).then(|| builder.finish()),
            Err(why) => report.misfit(row, || shown(texts, row), why),
        }
    });
    let variants = variants.collect_vec();
    let metadata: BinaryArray = variants.iter().map(|variant| Some(&variant.as_ref()?.0)).collect();
    let values: BinaryArray = variants.iter().map(|variant| Some(&variant.as_ref()?.1)).collect();
    let nulls: NullBuffer = variants.iter().map(Option::is_some).collect();
    structs(vec![Arc::new(metadata), Arc::new(values)], variants.len(), Some(&nulls), report.to)
}

/// Gives whether every number has kept its digits.
#[recursive::recursive]
fn append(json: &RawValue, builder: &mut impl VariantBuilderExt, depth: usize) -> Result<bool, &'static str> {
    let text = json.get();
    let mut is_exact = true;
    match text.as_bytes().first() {
        Some(b'[' | b'{') if depth == MAX_DEPTH => return Err(TOO_DEEP),
        Some(b'[') => {
            let mut list = builder.try_new_list().map_err(|_| NOT_JSON)?;
            for item in serde_json::from_str::<Vec<&RawValue>>(text).map_err(|_| NOT_JSON)? {
                is_exact &= append(item, &mut list, depth + 1)?;
            }
            list.finish();
        }
        Some(b'{') => {
            let JsonObject(members) = serde_json::from_str(text).map_err(|_| NOT_JSON)?;
            if !members.iter().map(|(key, _)| key).all_unique() {
                return Err("an object in it has a key twice");
            }
            let mut object = builder.try_new_object().map_err(|_| NOT_JSON)?;
            for (key, value) in &members {
                is_exact &= append(value, &mut ObjectFieldBuilder::new(key, &mut object), depth + 1)?;
            }
            object.finish();
        }
        Some(b'"') => builder.append_value(&*unquoted(json).ok_or(NOT_JSON)?),
        Some(b'n') => builder.append_value(Variant::Null),
        Some(b't' | b'f') => builder.append_value(text == "true"),
        _ => match exact_number(text) {
            Some(number) => builder.append_value(number),
            None => {
                let double = text.parse::<f64>().ok().filter(|double| double.is_finite());
                let double = double.ok_or("a number in it is out of range")?;
                is_exact = prints_as(double, text);
                builder.append_value(double);
            }
        },
    }
    Ok(is_exact)
}

/// The smallest integer or decimal that has the number's digits. As in Spark, one with an exponent is a double.
fn exact_number(text: &str) -> Option<Variant<'static, 'static>> {
    if let Ok(integer) = text.parse::<i64>() {
        let narrow = i8::try_from(integer).map(Variant::from).or_else(|_| i16::try_from(integer).map(Variant::from));
        return Some(narrow.or_else(|_| i32::try_from(integer).map(Variant::from)).unwrap_or(integer.into()));
    }
    if text.contains(['e', 'E']) {
        return None;
    }
    let scale = u8::try_from(text.split_once('.').map_or(0, |(_, places)| places.len())).ok()?;
    let (unscaled, _) = Numeral::parse(text)?.scaled(scale.try_into().ok()?)?;
    let small = || Some(VariantDecimal4::try_new(unscaled.try_into().ok()?, scale).ok()?.into());
    let medium = || Some(VariantDecimal8::try_new(unscaled.try_into().ok()?, scale).ok()?.into());
    small().or_else(medium).or_else(|| Some(VariantDecimal16::try_new(unscaled, scale).ok()?.into()))
}

/// `None` if the bytes are no variant.
pub(super) fn write_json(metadata: &[u8], value: &[u8], json: &mut String) -> Option<()> {
    write(&Variant::try_new(metadata, value).ok()?, json).ok()
}

#[recursive::recursive]
fn write(variant: &Variant, json: &mut String) -> std::fmt::Result {
    let decimal =
        |unscaled: i128, scale: u8| bigdecimal::BigDecimal::new(unscaled.into(), scale.into()).to_plain_string();
    match variant {
        Variant::Null => json.write_str("null"),
        Variant::BooleanTrue => json.write_str("true"),
        Variant::BooleanFalse => json.write_str("false"),
        Variant::Int8(number) => write!(json, "{number}"),
        Variant::Int16(number) => write!(json, "{number}"),
        Variant::Int32(number) => write!(json, "{number}"),
        Variant::Int64(number) => write!(json, "{number}"),
        Variant::Decimal4(number) => json.write_str(&decimal(number.integer().into(), number.scale())),
        Variant::Decimal8(number) => json.write_str(&decimal(number.integer().into(), number.scale())),
        Variant::Decimal16(number) => json.write_str(&decimal(number.integer(), number.scale())),
        Variant::Float(number) => write_float(*number, json),
        Variant::Double(number) => write_float(*number, json),
        Variant::String(text) => write_string(text, json),
        Variant::ShortString(text) => write_string(text.as_str(), json),
        Variant::Binary(bytes) => write_string(&BASE64_STANDARD.encode(bytes), json),
        Variant::Uuid(id) => write!(json, "\"{id}\""),
        Variant::Date(date) => write!(json, "\"{date}\""),
        Variant::Time(time) => write!(json, "\"{time}\""),
        Variant::TimestampMicros(time) | Variant::TimestampNanos(time) => write!(json, "\"{time:?}\""),
        Variant::TimestampNtzMicros(time) | Variant::TimestampNtzNanos(time) => write!(json, "\"{time:?}\""),
        Variant::List(list) => {
            json.push('[');
            for (at, item) in list.iter().enumerate() {
                json.push_str(if at > 0 { "," } else { "" });
                write(&item, json)?;
            }
            json.write_char(']')
        }
        Variant::Object(object) => {
            json.push('{');
            for (at, (key, value)) in object.iter().enumerate() {
                json.push_str(if at > 0 { "," } else { "" });
                write_string(key, json)?;
                json.push(':');
                write(&value, json)?;
            }
            json.write_char('}')
        }
    }
}
