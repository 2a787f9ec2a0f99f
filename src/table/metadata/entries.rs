//! A JSON object whose values stay unparsed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use itertools::intersperse;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::slicer::Slicer;

/// The keys whose arrays a commit adds to.
const LISTS: [&str; 6] = ["schemas", "partition-specs", "sort-orders", "snapshots", "snapshot-log", "metadata-log"];

#[derive(Clone, Debug, Default)]
pub(super) struct Entries(IndexMap<String, Unparsed>);

#[derive(Clone, Debug)]
enum Unparsed {
    Value(Bytes),
    List(List),
}

#[derive(Clone, Debug, Default)]
struct List {
    file: Bytes,
    /// Where in `file` the items that were read are.
    stored: Arc<Vec<Range<usize>>>,
    added: Vec<Bytes>,
}

impl List {
    fn items(&self) -> impl DoubleEndedIterator<Item = Bytes> {
        self.stored.iter().map(|item| self.file.slice(item.clone())).chain(self.added.iter().cloned())
    }

    /// As [`List::items`], but those that were read stay one piece, with their commas.
    fn pieces(&self) -> impl Iterator<Item = Bytes> {
        let ends = self.stored.first().zip(self.stored.last());
        ends.map(|(first, last)| self.file.slice(first.start..last.end)).into_iter().chain(self.added.iter().cloned())
    }
}

impl Entries {
    pub fn parse(json: &Bytes) -> Result<Self, String> {
        let text = str::from_utf8(json).map_err(|error| format!("it is not UTF-8 text: {error}"))?;
        let text = text.trim_start_matches('\u{feff}');
        let json = json.slice_ref(text.as_bytes());
        let mut entries = Self::default();
        let mut last_key = String::new();
        let read = Slicer::object(text, |slicer, key| {
            last_key = key;
            entries.read(&last_key, slicer, &json)
        });
        match read {
            Some(()) => Ok(entries),
            None => Err(match serde_json::from_str::<HashMap<String, IgnoredAny>>(text) {
                Ok(_) => format!("\"{last_key}\" is not a list"),
                Err(error) => format!("it is not valid JSON: {error}"),
            }),
        }
    }

    fn read(&mut self, key: &str, slicer: &mut Slicer, json: &Bytes) -> Option<()> {
        if !LISTS.contains(&key) {
            self.set_raw(key, json.slice(slicer.value()?));
        } else if slicer.eat("null").is_none() {
            let list = List { file: json.clone(), stored: slicer.array()?.into(), added: vec![] };
            self.0.insert(key.into(), Unparsed::List(list));
        }
        Some(())
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn raw(&self, key: &str) -> Option<&Bytes> {
        match self.0.get(key)? {
            Unparsed::Value(json) => Some(json),
            Unparsed::List(_) => None,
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
    pub fn list(&self, key: &str) -> impl DoubleEndedIterator<Item = Bytes> {
        let list = match self.0.get(key) {
            Some(Unparsed::List(list)) => Some(list),
            _ => None,
        };
        list.into_iter().flat_map(List::items)
    }

    pub fn parsed_list<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>, String> {
        self.list(key).map(|json| parse(key, &json)).collect()
    }

    pub fn set(&mut self, key: &str, value: impl Serialize) {
        self.set_raw(key, to_json(value));
    }

    pub fn set_raw(&mut self, key: &str, json: Bytes) {
        self.0.insert(key.into(), Unparsed::Value(json));
    }

    pub fn set_list(&mut self, key: &str, items: impl IntoIterator<Item = Bytes>) {
        self.0.insert(key.into(), Unparsed::List(List { added: Vec::from_iter(items), ..List::default() }));
    }

    pub fn push(&mut self, key: &str, item: Bytes) {
        match self.0.get_mut(key) {
            Some(Unparsed::List(list)) => list.added.push(item),
            _ => self.set_list(key, [item]),
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.0.shift_remove(key);
    }

    /// The object's text, in parts that share the memory of the file that was read.
    pub fn to_json(&self) -> Vec<Bytes> {
        let mut parts = vec![Bytes::from("{")];
        for (index, (key, entry)) in self.0.iter().enumerate() {
            parts.extend([if index == 0 { "" } else { "," }.into(), to_json(key), ":".into()]);
            match entry {
                Unparsed::Value(json) => parts.push(json.clone()),
                Unparsed::List(list) => {
                    parts.push("[".into());
                    parts.extend(intersperse(list.pieces(), ",".into()));
                    parts.push("]".into());
                }
            }
        }
        parts.push("}".into());
        parts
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Map, Value};

    use super::*;

    const FILE: &str = r#" { "a" : -1.5,"schemas":[ {"b":"]\""} , 2,[] ],"snapshots":[{},{"e":[{},{}]},{}],"metadata-log":[],"\u0063":{"d":[true,null]} } "#;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_mangled_file_is_refused_or_kept_whole(at in 0..FILE.len(), cut in 0..3usize, new in r#"[\[\]{},:" \n1x]{0,2}"#) {
            let text = [&FILE[..at], &new, FILE.get(at + cut..).unwrap_or_default()].concat();
            let mut expected = serde_json::from_str::<Map<String, Value>>(&text).ok();
            expected.take_if(|object| LISTS.iter().any(|key| object.get(*key).is_some_and(|list| !list.is_array())));
            let written = Entries::parse(&text.into()).ok().map(|entries| entries.to_json().concat());
            prop_assert_eq!(written.map(|json| serde_json::from_slice(&json).unwrap()), expected);
        }
    }
}
