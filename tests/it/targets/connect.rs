//! Kafka Connect's messages, and its and Debezium's logical types in each language.

use serde_json::{Value, json};

use super::Bench;

/// One column `c` of a logical type, as a Connect message, as Avro and as JSON Schema.
fn in_each_language(bench: &Bench, literal: &str, name: &str, parameters: &Value) -> [String; 3] {
    let (avro, json) = match literal {
        "int32" => ("int", "integer"),
        "int64" => ("long", "integer"),
        "bytes" => ("bytes", "string"),
        _ => ("string", "string"),
    };
    let field = json!({"field": "c", "type": literal, "optional": true, "name": name, "parameters": parameters});
    let message = json!({"schema": {"type": "struct", "fields": [field]}, "payload": {"c": null}});
    let avro = json!(["null", {"type": avro, "connect.name": name, "connect.parameters": parameters}]);
    let avro = json!({"type": "record", "name": "R", "fields": [{"name": "c", "type": avro}]});
    let json = json!({"oneOf": [{"type": "null"}, {"type": json, "title": name, "connect.parameters": parameters}]});
    [("message.json", message), ("r.avsc", avro), ("schema.json", json!({"properties": {"c": json}}))]
        .map(|(file, content)| bench.file(file, content.to_string()))
}

#[tokio::test]
async fn logical_types_map_in_each_language() {
    let bench = Bench::new();
    let parameters = json!({"scale": "2", "connect.decimal.precision": "9"});
    for (literal, name, ty) in [
        ("int32", "io.debezium.time.Date", "DATE"),
        ("string", "io.debezium.time.IsoDate", "DATE"),
        ("int32", "io.debezium.time.Time", "TIME"),
        ("int64", "io.debezium.time.MicroTime", "TIME"),
        ("int64", "io.debezium.time.NanoTime", "BIGINT"),
        ("string", "io.debezium.time.ZonedTime", "STRING"),
        ("int64", "io.debezium.time.Timestamp", "TIMESTAMP"),
        ("int64", "io.debezium.time.MicroTimestamp", "TIMESTAMP"),
        ("int64", "io.debezium.time.NanoTimestamp", "TIMESTAMP_NS"),
        ("string", "io.debezium.time.ZonedTimestamp", "TIMESTAMPTZ"),
        ("int64", "io.debezium.time.MicroDuration", "BIGINT"),
        ("string", "io.debezium.data.Uuid", "UUID"),
        ("string", "io.debezium.data.Json", "STRING"),
        ("int32", "org.apache.kafka.connect.data.Date", "DATE"),
        ("int64", "org.apache.kafka.connect.data.Timestamp", "TIMESTAMPTZ"),
        ("bytes", "org.apache.kafka.connect.data.Decimal", "DECIMAL(9, 2)"),
        ("int64", "com.example.Date", "BIGINT"),
    ] {
        for target in in_each_language(&bench, literal, name, &parameters) {
            bench.assert_creates(&format!("{target} TBLPROPERTIES ('format-version' = '3')"), &format!("c {ty}")).await;
        }
    }
}

#[tokio::test]
async fn a_column_of_the_logical_type_or_of_the_literal_one_stays() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE dates (c DATE); CREATE TABLE days (c INT); CREATE TABLE amounts (c DECIMAL(9, 2))").await;
    for target in in_each_language(&bench, "int32", "io.debezium.time.Date", &Value::Null) {
        assert_eq!([bench.evolve("dates", &target).await, bench.evolve("days", &target).await].concat(), [""; 0]);
    }
    let unlimited = json!({
        "type": "bytes", "logicalType": "decimal", "precision": 64, "scale": 2,
        "connect.name": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"},
    });
    let varying = json!({
        "type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data",
        "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}],
    });
    for ty in [unlimited, varying] {
        let record = json!({"type": "record", "name": "R", "fields": [{"name": "c", "type": ["null", ty]}]});
        assert_eq!(bench.evolve("amounts", &bench.file("r.avsc", record.to_string())).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_message_gives_the_schema_that_it_states() {
    let bench = Bench::new();
    let schema = json!({"type": "struct", "optional": false, "fields": [
        {"field": "id", "type": "int16", "optional": false, "doc": "The key."},
        {"field": "tags", "type": "array", "optional": true, "items": {"type": "string", "optional": true}},
        {"field": "m", "type": "map", "keys": {"type": "string"}, "values": {"type": "double"}},
        {"field": "after", "type": "struct", "optional": true, "fields": [{"field": "x", "type": "float"}]},
    ]});
    let columns = "id INT NOT NULL COMMENT 'The key.', tags ARRAY<STRING>, m MAP<STRING, DOUBLE NOT NULL> NOT NULL, \
                   after STRUCT<x FLOAT NOT NULL>";
    let message = json!({"schema": schema, "payload": {"id": 1}});
    for text in [message.to_string(), format!("{message:#}"), schema.to_string()] {
        bench.assert_creates(&bench.file("m.json", text), columns).await;
    }
    bench.assert_refuses(&bench.file("m.jsonl", format!("{message}\n{message}")), "a schema on its first line").await;
    let key = json!({"schema": {"type": "string", "optional": false}, "payload": "a"});
    bench.assert_refuses(&bench.file("m.json", key.to_string()), "Its schema is no struct").await;
}
