//! Values as JSON text. Numbers keep their digits, and a NULL field is written as `null`.

use std::fmt::{self, Debug, Write};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::Result;

use super::{Report, SixteenBytes, text, variant};
use crate::exec::values::arrays::{in_form, texts};
use crate::exec::values::exact::QUOTIENT;
use crate::exec::values::family::{Family, map_entry, plain, sql_name};
use crate::exec::values::refuse;

/// Fails unless JSON has a form for the values of this type.
pub(in crate::exec::values) fn has_json(ty: &DataType, sixteen_bytes: SixteenBytes) -> Result<()> {
    let check = |ty: &DataType| has_json(ty, sixteen_bytes);
    match (Family::of(ty), plain(ty)) {
        (_, DataType::FixedSizeBinary(16)) if sixteen_bytes == SixteenBytes::Uuid => Ok(()),
        (Family::Binary | Family::Other, _) => {
            refuse!("JSON has no form for {}. Make text of it first, as base64 and hex do.", sql_name(ty))
        }
        (Family::Decimal, ty) if ty == QUOTIENT => {
            refuse!("A quotient may have no end. Round it before it becomes JSON.")
        }
        (Family::Struct, DataType::Struct(fields)) => fields.iter().try_for_each(|field| check(field.data_type())),
        (_, DataType::List(item)) => check(item.data_type()),
        (_, ty) => map_entry(&ty).into_iter().flatten().try_for_each(check),
    }
}

pub(in crate::exec::values) fn to_json(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let writer = Writer::new(values, report)?;
    let mut texts = StringViewBuilder::with_capacity(values.len());
    let mut json = String::new();
    for row in 0..values.len() {
        json.clear();
        let written = match writer.is_null(row) {
            true => None,
            false => writer.write(row, &mut json).ok().or_else(|| report.fail(row, || "A VARIANT is damaged".into())),
        };
        texts.append_option(written.map(|()| &json));
    }
    Ok(Arc::new(texts.finish()))
}

/// Writes the values of one array.
struct Writer {
    nulls: Option<NullBuffer>,
    form: Form,
}

enum Form {
    /// Text that is JSON as it stands.
    Bare(StringViewArray),
    Quoted(StringViewArray),
    Floats(ArrayRef),
    Variants(ArrayRef),
    Struct(Vec<(String, Writer)>),
    List(OffsetBuffer<i32>, Box<Writer>),
    Map(OffsetBuffer<i32>, Box<[Writer; 2]>),
}

impl Writer {
    fn new(values: &ArrayRef, report: &mut Report) -> Result<Self> {
        let values = in_form(values, &plain(values.data_type()))?;
        let form = match Family::of(values.data_type()) {
            Family::Null | Family::Boolean | Family::Integer | Family::Decimal => Form::Bare(texts(&values)?),
            Family::Float => Form::Floats(values.clone()),
            Family::Variant => Form::Variants(values.clone()),
            Family::Binary => Form::Quoted(texts(&text::from_uuid(&values, report)?)?),
            Family::Struct => {
                let fields = values.as_struct().column_names().into_iter().zip(values.as_struct().columns());
                Form::Struct(fields.map(|(name, it)| Ok((name.into(), Self::new(it, report)?))).collect::<Result<_>>()?)
            }
            Family::List => {
                let lists = values.as_list::<i32>();
                Form::List(lists.offsets().clone(), Self::new(lists.values(), report)?.into())
            }
            Family::Map => {
                let maps = values.as_map();
                let halves = [Self::new(maps.keys(), report)?, Self::new(maps.values(), report)?];
                Form::Map(maps.offsets().clone(), halves.into())
            }
            _ => Form::Quoted(texts(&values)?),
        };
        Ok(Self { nulls: values.logical_nulls(), form })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[recursive::recursive]
    fn write(&self, row: usize, json: &mut String) -> fmt::Result {
        let entries = |offsets: &OffsetBuffer<i32>| (offsets[row] as usize..offsets[row + 1] as usize).enumerate();
        let comma = |at: usize| if at > 0 { "," } else { "" };
        match &self.form {
            _ if self.is_null(row) => json.write_str("null"),
            Form::Bare(texts) => json.write_str(texts.value(row)),
            Form::Quoted(texts) => write_string(texts.value(row), json),
            Form::Floats(floats) => match floats.as_primitive_opt::<Float32Type>() {
                Some(floats) => write_float(floats.value(row), json),
                None => write_float(floats.as_primitive::<Float64Type>().value(row), json),
            },
            Form::Variants(variants) => {
                let part = |at: usize| variants.as_struct().column(at).as_binary::<i32>().value(row);
                variant::write_json(part(0), part(1), json).ok_or(fmt::Error)
            }
            Form::Struct(fields) => {
                json.push('{');
                for (at, (name, field)) in fields.iter().enumerate() {
                    json.push_str(comma(at));
                    write_string(name, json)?;
                    json.push(':');
                    field.write(row, json)?;
                }
                json.write_char('}')
            }
            Form::List(offsets, items) => {
                json.push('[');
                for (at, item) in entries(offsets) {
                    json.push_str(comma(at));
                    items.write(item, json)?;
                }
                json.write_char(']')
            }
            Form::Map(offsets, halves) => {
                json.push('{');
                for (at, entry) in entries(offsets) {
                    json.push_str(comma(at));
                    let mut key = String::new();
                    halves[0].write(entry, &mut key)?;
                    if key.starts_with('"') { json.write_str(&key) } else { write_string(&key, json) }?;
                    json.push(':');
                    halves[1].write(entry, json)?;
                }
                json.write_char('}')
            }
        }
    }
}

pub(super) fn write_string(text: &str, json: &mut String) -> fmt::Result {
    json.write_str(&serde_json::to_string(text).map_err(|_| fmt::Error)?)
}

/// JSON has no NaN and no infinity, so they become the strings that Spark writes.
pub(super) fn write_float(float: impl Into<f64> + Debug + Copy, json: &mut String) -> fmt::Result {
    match float.into() {
        f64::INFINITY => json.write_str("\"Infinity\""),
        f64::NEG_INFINITY => json.write_str("\"-Infinity\""),
        double if double.is_nan() => json.write_str("\"NaN\""),
        _ => write!(json, "{float:?}"),
    }
}
