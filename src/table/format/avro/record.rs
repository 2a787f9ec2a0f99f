//! Writing Avro files. Each field is stated once, with its type and its value, so schema and bytes cannot part.

use apache_avro::types::Value as Avro;
use apache_avro::{AvroResult, Codec, Schema, Writer, to_avro_datum};
use serde_json::{Value as Json, json};

type Encode<T> = Box<dyn Fn(&T) -> Avro + Send + Sync>;

/// The schema and encoder of a `T`, as a record whose fields have Iceberg's IDs.
pub(crate) struct Record<T> {
    name: String,
    fields: Vec<(String, Json, Encode<T>)>,
}

impl<T> Record<T> {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), fields: vec![] }
    }

    pub fn field(
        mut self,
        id: i32,
        name: impl Into<String>,
        ty: impl Into<Json>,
        value: impl Fn(&T) -> Avro + Send + Sync + 'static,
    ) -> Self {
        let name = name.into();
        let ty = ty.into();
        let mut schema = json!({"name": name, "type": ty, "field-id": id});
        if ty.is_array() {
            schema["default"] = Json::Null;
        }
        self.fields.push((name, schema, Box::new(value)));
        self
    }

    pub fn optional(
        self,
        id: i32,
        name: impl Into<String>,
        ty: impl Into<Json>,
        value: impl Fn(&T) -> Option<Avro> + Send + Sync + 'static,
    ) -> Self {
        self.field(id, name, json!(["null", ty.into()]), move |item| value(item).into())
    }

    pub fn nested<U: 'static>(
        self,
        id: i32,
        name: &str,
        record: Record<U>,
        part: impl Fn(&T) -> &U + Send + Sync + 'static,
    ) -> Self {
        self.field(id, name, record.schema(), move |item| record.encode(part(item)))
    }

    pub fn schema(&self) -> Json {
        let fields: Vec<_> = self.fields.iter().map(|(_, schema, _)| schema).collect();
        json!({"type": "record", "name": self.name, "fields": fields})
    }

    pub fn encode(&self, item: &T) -> Avro {
        Avro::Record(self.fields.iter().map(|(name, _, value)| (name.clone(), value(item))).collect())
    }
}

/// A whole file of `items`.
pub(crate) fn container<T>(
    record: &Record<T>,
    metadata: impl IntoIterator<Item = (&'static str, Vec<u8>)>,
    items: &[T],
) -> AvroResult<Vec<u8>> {
    // The header is written here, as the crate would drop `adjust-to-utc` and make a UUID a string.
    let mut schema = record.schema();
    let marker = rand::random::<[u8; 16]>();
    let own = [("avro.schema", schema.to_string().into_bytes()), ("avro.codec", "deflate".into())];
    let header = own.into_iter().chain(metadata).map(|(key, value)| (key.into(), Avro::Bytes(value))).collect();
    let header = to_avro_datum(&Schema::map(Schema::Bytes), Avro::Map(header))?;
    drop_logical_types(&mut schema);
    let schema = Schema::parse(&schema)?;
    let start = [&b"Obj\x01"[..], &header, &marker].concat();
    let mut writer = Writer::append_to_with_codec(&schema, start, Codec::Deflate(Default::default()), marker);
    writer.extend(items.iter().map(|item| record.encode(item)))?;
    writer.into_inner()
}

fn drop_logical_types(schema: &mut Json) {
    match schema {
        Json::Array(items) => items.iter_mut().for_each(drop_logical_types),
        Json::Object(entries) => {
            entries.remove("logicalType");
            entries.values_mut().for_each(drop_logical_types);
        }
        _ => {}
    }
}
