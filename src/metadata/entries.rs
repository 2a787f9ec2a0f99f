//! A JSON object whose values stay unparsed.

use std::fmt;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_json::value::RawValue;

/// The keys whose arrays a commit adds to.
const LISTS: [&str; 6] = ["schemas", "partition-specs", "sort-orders", "snapshots", "snapshot-log", "metadata-log"];

#[derive(Clone, Debug, Default)]
pub(super) struct Entries(IndexMap<String, Entry>);

#[derive(Clone, Debug)]
enum Entry {
    Value(Bytes),
    List(Vec<Bytes>),
}

impl Entries {
    pub fn parse(json: &Bytes) -> Result<Self, String> {
        let text = str::from_utf8(json).map_err(|error| format!("it is not UTF-8 text: {error}"))?;
        let mut deserializer = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let entries =
            deserializer.deserialize_map(Slicer(json)).and_then(|entries| deserializer.end().map(|()| entries));
        entries.map_err(|error| format!("it is not valid JSON: {error}"))
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn raw(&self, key: &str) -> Option<&Bytes> {
        match self.0.get(key)? {
            Entry::Value(json) => Some(json),
            Entry::List(_) => None,
        }
    }

    /// The value under a key that is not one of [`LISTS`]. Null counts as absent.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        self.raw(key).map_or(Ok(None), |json| parse(key, json))
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T, String> {
        self.get(key)?.ok_or_else(|| missing(key))
    }

    /// The items under one of [`LISTS`].
    pub fn list(&self, key: &str) -> &[Bytes] {
        match self.0.get(key) {
            Some(Entry::List(items)) => items,
            _ => &[],
        }
    }

    pub fn parsed_list<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>, String> {
        self.list(key).iter().map(|json| parse(key, json)).collect()
    }

    pub fn set(&mut self, key: &str, value: impl Serialize) {
        self.set_raw(key, to_json(value));
    }

    pub fn set_raw(&mut self, key: &str, json: Bytes) {
        self.0.insert(key.into(), Entry::Value(json));
    }

    pub fn set_list(&mut self, key: &str, items: impl IntoIterator<Item = Bytes>) {
        self.0.insert(key.into(), Entry::List(items.into_iter().collect()));
    }

    pub fn push(&mut self, key: &str, item: Bytes) {
        match self.0.get_mut(key) {
            Some(Entry::List(items)) => items.push(item),
            _ => self.set_list(key, [item]),
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.0.shift_remove(key);
    }

    pub fn to_json(&self) -> Vec<u8> {
        let keys: Vec<Bytes> = self.0.keys().map(to_json).collect();
        let mut parts: Vec<&[u8]> = vec![b"{"];
        for (index, (key, entry)) in keys.iter().zip(self.0.values()).enumerate() {
            parts.extend::<[&[u8]; 3]>([if index == 0 { b"" } else { b"," }, key, b":"]);
            match entry {
                Entry::Value(json) => parts.push(json),
                Entry::List(items) => {
                    parts.push(b"[");
                    parts.extend(itertools::intersperse(items.iter().map(|item| &item[..]), b","));
                    parts.push(b"]");
                }
            }
        }
        parts.push(b"}");
        parts.concat()
    }
}

pub(super) fn to_json(value: impl Serialize) -> Bytes {
    serde_json::to_vec(&value).expect("metadata has only string keys").into()
}

pub(super) fn parse<T: DeserializeOwned>(key: &str, json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| format!("\"{key}\" is not valid: {error}"))
}

pub(super) fn missing(key: &str) -> String {
    format!("\"{key}\" is missing")
}

/// Cuts an object into slices of the buffer that holds it.
struct Slicer<'a>(&'a Bytes);

impl<'de> Visitor<'de> for Slicer<'_> {
    type Value = Entries;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries, A::Error> {
        let slice = |raw: &RawValue| self.0.slice_ref(raw.get().as_bytes());
        let mut entries = Entries::default();
        while let Some(key) = map.next_key::<String>()? {
            if !LISTS.contains(&key.as_str()) {
                entries.set_raw(&key, slice(map.next_value()?));
            } else if let Some(items) = map.next_value::<Option<Vec<&RawValue>>>()? {
                entries.set_list(&key, items.into_iter().map(slice));
            }
        }
        Ok(entries)
    }
}
