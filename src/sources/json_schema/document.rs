//! A JSON Schema as a [`Value`], whose objects forget the order of their keys.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The key of an entry that is put beside each `properties`, with their names in the file's order.
pub(super) const ORDER: &str = "\0order";

pub(in crate::sources) struct Document(pub(super) Value);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::deserialize(deserializer).map(|node| Self(node.value))
    }
}

struct Node {
    value: Value,
    keys: Vec<String>,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

fn leaf<E>(value: impl Into<Value>) -> Result<Node, E> {
    Ok(Node { value: value.into(), keys: vec![] })
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Node, E> {
        leaf(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Node, E> {
        leaf(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Node, E> {
        leaf(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Node, E> {
        leaf(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Node, E> {
        leaf(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Node, E> {
        leaf(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut values = vec![];
        while let Some(Node { value, .. }) = items.next_element()? {
            values.push(value);
        }
        leaf(values)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut object = Map::new();
        let mut keys = vec![];
        while let Some((key, node)) = entries.next_entry::<String, Node>()? {
            if key == "properties" {
                object.insert(ORDER.into(), node.keys.into());
            }
            keys.push(key.clone());
            object.insert(key, node.value);
        }
        Ok(Node { value: object.into(), keys })
    }
}
