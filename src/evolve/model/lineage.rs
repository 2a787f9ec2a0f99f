//! Column lineage: the `USING` that gave each field its first values, kept for the files of late writers.

use std::collections::{BTreeMap, BTreeSet};

use super::{BoundUsing, from_deep_json, quote};
use crate::error::{Error, Result};

/// The prefix of a lineage property, which a field ID follows. The value is a [`BoundUsing`], as JSON.
const USING: &str = "evolve.using.";
/// A hash of the statements that have rewritten the table. It gives each of them a version of its own to end at, and
/// keeps the files of one that committed from being taken for those of a run that was killed.
pub(crate) const REWRITES: &str = "evolve.rewrites";

type Properties = BTreeMap<String, String>;

/// The stored `USING`s by field ID, and so oldest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lineage(pub BTreeMap<i32, BoundUsing>);

impl Lineage {
    pub fn of(properties: &Properties) -> Result<Self> {
        let parse = |(key, json): (&String, &String)| {
            let damaged =
                |fault| Error::Invalid(format!("The table's property {} is damaged: {fault}. Unset it.", quote(key)));
            from_deep_json::<BoundUsing>(json.as_bytes()).map(|bound| (bound.field.id, bound)).map_err(damaged)
        };
        entries(properties).map(parse).collect::<Result<_>>().map(Self)
    }

    /// Whether the property is one that rewrites keep for themselves.
    pub fn owns(key: &str) -> bool {
        key.starts_with(USING) || key == REWRITES
    }

    pub fn is_empty(properties: &Properties) -> bool {
        entries(properties).next().is_none()
    }

    /// Keeps the `USING`s of the fields that are `wanted`, and of all that those were made from.
    pub fn needed_for(mut self, wanted: impl Fn(i32) -> bool) -> Self {
        let mut inputs = BTreeSet::new();
        for id in self.0.keys().rev().copied().collect::<Vec<_>>() {
            if wanted(id) || inputs.contains(&id) {
                inputs.extend(self.0[&id].inputs());
            } else {
                self.0.remove(&id);
            }
        }
        self
    }

    /// The field with this ID, and those that it was converted from.
    pub fn ancestry(&self, id: i32) -> impl Iterator<Item = i32> {
        std::iter::successors(Some(id), |id| self.0.get(id)?.replaces.filter(|older| older < id))
    }

    pub fn store(&self, properties: &mut Properties) {
        let entry =
            |(id, bound)| (format!("{USING}{id}"), serde_json::to_string(bound).expect("a USING has only string keys"));
        properties.retain(|key, _| !key.starts_with(USING));
        properties.extend(self.0.iter().map(entry));
    }
}

fn entries(properties: &Properties) -> impl Iterator<Item = (&String, &String)> {
    properties.range(USING.to_owned()..).take_while(|(key, _)| key.starts_with(USING))
}
