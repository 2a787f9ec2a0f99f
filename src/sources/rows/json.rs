//! Rows as JSON objects, one after another or in an array. They are kept as text, so that order and digits survive.

use std::borrow::Cow;
use std::fmt;
use std::io::BufRead;

use indexmap::IndexMap;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::StreamDeserializer;
use serde_json::de::IoRead;
use serde_json::value::RawValue;

use super::BATCH_ROWS;
use crate::error::{Error, Result, invalid};
use crate::evolve::model::quote;
use crate::sources::file::{File, failed_read};

/// The values of a file, each a row or an array of rows.
pub(crate) struct Values(StreamDeserializer<'static, IoRead<Box<dyn BufRead + Send>>, Box<RawValue>>);

impl Values {
    pub fn open(file: &File) -> Result<Self> {
        let content: Box<dyn BufRead + Send> = Box::new(file.content()?);
        Ok(Self(serde_json::Deserializer::from_reader(content).into_iter()))
    }

    pub fn next_batch(&mut self) -> Result<Option<Vec<Box<RawValue>>>> {
        let values = self.0.by_ref().take(BATCH_ROWS).collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
        Ok((!values.is_empty()).then_some(values))
    }
}

/// The members of an object. One that has a key twice is refused, since one of its values would be lost.
#[derive(Default)]
pub(crate) struct Object<'a>(pub IndexMap<String, &'a RawValue>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = members.next_entry::<String, _>()? {
            if self.0.contains_key(&key) {
                return Err(A::Error::custom(format!("an object has the key {} twice", quote(&key))));
            }
            self.0.insert(key, value);
        }
        Ok(self)
    }
}

/// The rows in `values`: each object, and the objects of each array.
pub(crate) fn rows_in(values: &[Box<RawValue>]) -> Result<Vec<&RawValue>> {
    let mut rows = vec![];
    for value in values {
        if value.get().starts_with('[') { rows.extend(parse::<Vec<&RawValue>>(value)?) } else { rows.push(&**value) }
    }
    if !rows.iter().all(|row| row.get().starts_with('{')) {
        invalid!("It does not read as JSON rows. Each row must be an object.");
    }
    Ok(rows)
}

pub(crate) fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// A string's text, and any other value as the file spells it.
pub(crate) fn text_of(value: &RawValue) -> Result<Cow<'_, str>> {
    Ok(match value.get().strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(text) if text.contains('\\') => parse::<String>(value)?.into(),
        text => text.unwrap_or(value.get()).into(),
    })
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Result<T> {
    serde_json::from_str(value.get()).map_err(|error| {
        // The place would be one within the value, and not within the file.
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
        Error::Invalid(format!("It does not read as JSON rows: {cause}."))
    })
}

pub(crate) fn unreadable(error: serde_json::Error) -> Error {
    if error.is_io() {
        return failed_read(&error.into());
    }
    let advice =
        if error.is_syntax() { " JSON has no NaN, Infinity, comment or comma after a last value." } else { "" };
    Error::Invalid(format!("It does not read as JSON rows: {error}.{advice}"))
}
