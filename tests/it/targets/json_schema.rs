//! JSON Schema, and the replies of a schema registry.

use serde_json::{Value, json};

use super::Bench;
use crate::support::python;

/// Properties come in the order of their names.
fn schema(bench: &Bench, properties: Value) -> String {
    let definitions = json!({"Point": {"description": "A class.", "properties": {"x": {"type": "number"}}}});
    bench.file("t.json", json!({"type": "object", "properties": properties, "$defs": definitions}).to_string())
}

#[tokio::test]
async fn types_map() {
    let bench = Bench::new();
    let text = |format: &str| json!({"type": "string", "format": format});
    // As pydantic 2.12 describes a `Decimal`.
    let digits = r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,7}|(?=[\d.]{1,10}0*$)\d{0,7}\.\d{0,2}0*$)";
    for (property, ty) in [
        (json!({"type": "integer", "description": "A count."}), "BIGINT COMMENT 'A count.'"),
        (json!({"type": "integer", "format": "int32"}), "INT"),
        (json!({"type": ["number", "integer", "null"]}), "DOUBLE"),
        (json!({"anyOf": [text("date"), {"type": "null"}]}), "DATE"),
        (text("date-time"), "TIMESTAMPTZ"),
        (text("uuid4"), "UUID"),
        (text("email"), "STRING"),
        (json!({"anyOf": [{"type": "number"}, {"type": "string", "pattern": digits}]}), "DECIMAL(9, 2)"),
        (json!({"enum": ["a", "b"]}), "STRING"),
        (json!({"enum": ["A", 0], "oneOf": [{"type": "string"}, {"type": "integer"}]}), "STRING"),
        (json!({"const": true}), "BOOLEAN"),
        (json!({"$ref": "#/$defs/Point"}), "STRUCT<x DOUBLE>"),
        (json!({"type": "array", "items": {"type": "string"}}), "ARRAY<STRING NOT NULL>"),
        (json!({"additionalProperties": {"type": ["integer", "null"]}}), "MAP<STRING, BIGINT>"),
        (
            json!({"allOf": [{"$ref": "#/$defs/Point"}, {"properties": {"a": {"type": "boolean"}}, "required": ["x"]}]}),
            "STRUCT<x DOUBLE NOT NULL, a BOOLEAN>",
        ),
    ] {
        bench.assert_creates(&schema(&bench, json!({"c": property})), &format!("c {ty}")).await;
    }
}

#[tokio::test]
async fn a_loose_type_leaves_a_column_of_its_kind_alone() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE t (a INT, b DECIMAL(9, 2), c TIMESTAMP, d UUID)").await;
    let properties = json!({
        "a": {"type": "integer"}, "b": {"type": "number"}, "c": {"type": "string", "format": "date-time"},
        "d": {"type": "string"}, "e": {"type": "integer"},
    });
    assert_eq!(bench.evolve("t", &schema(&bench, properties)).await, ["ADD COLUMN e BIGINT"]);
}

#[tokio::test]
#[ignore = "needs pydantic"]
async fn a_table_follows_a_pydantic_model() {
    let bench = Bench::new();
    let printed = python("pydantic_schemas.py", [""; 0]);
    let [first, second] = printed.lines().collect::<Vec<_>>()[..] else { panic!("{printed}") };
    let columns = "id UUID NOT NULL, placed_at TIMESTAMPTZ NOT NULL COMMENT 'When it was paid.', due DATE, \
                   status STRING, qty BIGINT NOT NULL, address STRUCT<city STRING NOT NULL>, \
                   tags ARRAY<STRING NOT NULL>, scores MAP<STRING, DOUBLE NOT NULL> NOT NULL";
    bench.assert_creates(&bench.file("order.json", first), columns).await;

    bench.evolve("orders", &bench.file("order.json", first)).await;
    bench.rows("ALTER TABLE orders ADD COLUMN total DECIMAL(9, 2)").await;
    let expected = ["ADD COLUMN address.zip STRING", "ADD COLUMN weight STRING", "ALTER COLUMN qty DROP NOT NULL"];
    assert_eq!(bench.evolve("orders", &bench.file("order.json", second)).await, expected);
}

#[tokio::test]
async fn references_reach_files_beside_it_and_named_picks_a_definition() {
    let bench = Bench::new();
    bench.file(
        "common/money.json",
        json!({"$defs": {"M": {"properties": {"cents": {"$ref": "n.yaml#/"}}}}}).to_string(),
    );
    bench.file("common/n.yaml", "type: integer");
    let mut order = json!({"properties": {"total": {"$ref": "../common/money.json#/$defs/M"}}});
    bench.assert_creates(&bench.file("shop/order.json", order.to_string()), "total STRUCT<cents BIGINT>").await;
    order["$id"] = "https://schemas.invalid/shop/order".into();
    bench.assert_creates(&bench.file("shop/order.json", order.to_string()), "total STRUCT<cents BIGINT>").await;

    let target = schema(&bench, json!({"a": {"type": "string"}}));
    bench.assert_creates(&format!("{target} NAMED 'point'"), "x DOUBLE").await;
}

#[tokio::test]
async fn no_reference_or_import_is_fetched() {
    let (bench, server) = (Bench::new(), tiny_http::Server::http("127.0.0.1:0").unwrap());
    let host = server.server_addr();
    for url in [format!("http://{host}/a.json"), format!("//{host}/a.json")] {
        bench.assert_refuses(&schema(&bench, json!({"a": {"$ref": url}})), "Nothing is fetched").await;
    }
    let own = json!({"$id": format!("http://{host}/t"), "$schema": format!("http://{host}/meta"),
                     "type": "object", "properties": {"a": {"$ref": "a.json"}}});
    bench.assert_refuses(&bench.file("own.json", own.to_string()), "There is no file a.json beside it").await;
    let proto = format!("import \"http://{host}/a.proto\"; message M {{ optional A a = 1; }}");
    bench.assert_refuses(&bench.file("m.proto", proto), "It is not valid Protobuf").await;
    assert!(server.try_recv().unwrap().is_none());
}

#[tokio::test]
async fn a_fault_names_the_column_and_the_way_out() {
    let bench = Bench::new();
    for (property, message) in [
        (json!({"type": "object"}), "Column c is an object without properties. Add them. To keep it as text"),
        (json!({"type": "array"}), "Column c is an array without items"),
        (json!({}), "Column c may hold any value. Give it a type"),
        (json!({"items": {"$ref": "#"}}), "Column c.element is recursive"),
        (json!({"type": ["boolean", "string"]}), "Column c is a union of several types"),
        (json!({"prefixItems": [{"type": "string"}, {"type": "number"}]}), "Column c is a tuple"),
        (json!({"type": "int"}), "Column c has the unknown type int"),
        (json!({"$ref": "#/$defs/Absent"}), "which is not defined"),
        (json!({"$ref": "absent.json"}), "Column c refers to absent.json. There is no file absent.json beside it"),
        (json!({"$ref": "#/properties/c"}), "Column c has references that go in a circle"),
    ] {
        bench.assert_refuses(&schema(&bench, json!({"c": property})), message).await;
    }
}

#[tokio::test]
async fn the_limits_cover_references() {
    let bench = Bench::new();
    let chain = |names: &[&str], length: usize| {
        let mut definitions = json!({length.to_string(): {"type": "string"}});
        for (n, name) in (0..length).flat_map(|n| names.iter().map(move |name| (n, name))) {
            definitions[n.to_string()]["properties"][name] = json!({"$ref": format!("#/$defs/{}", n + 1)});
        }
        bench.file("chain.json", json!({"$defs": definitions}).to_string());
        schema(&bench, json!({"c": {"$ref": "chain.json#/$defs/0"}}))
    };
    bench.assert_refuses(&chain(&["a", "b"], 20), "more than 100000 fields").await;
    bench.assert_refuses(&chain(&["a"], 101), "more than 100 levels").await;
    assert_eq!(bench.evolve("deep", &chain(&["a"], 100)).await.len(), 1);

    let to = |file: &str| schema(&bench, json!({"c": {"$ref": file}}));
    bench.file("nested.json", "{\"items\":".repeat(50_000));
    bench.assert_refuses(&to("nested.json"), "more than 100 levels").await;
    bench.file("big.json", " ".repeat((64 << 20) + 1));
    bench.assert_refuses(&to("big.json"), "larger than 64 MiB").await;
}

#[tokio::test]
async fn a_registrys_reply_is_read_as_its_type_says() {
    let bench = Bench::new();
    let avro = |fields: &[&str]| {
        let fields = Value::from_iter(fields.iter().map(|name| json!({"name": name, "type": "long"})));
        json!({"type": "record", "name": "R", "fields": fields}).to_string()
    };
    let reply = |kind: Option<&str>, schema: &str| {
        let mut reply = json!({"subject": "orders-value", "version": 1, "id": 7, "schema": schema});
        kind.into_iter().for_each(|kind| reply["schemaType"] = kind.into());
        bench.file("reply.json", reply.to_string())
    };
    bench.assert_creates(&reply(None, &avro(&["a"])), "a BIGINT NOT NULL").await;
    bench.assert_creates(&reply(Some("PROTOBUF"), "message R { optional int32 a = 1; }"), "a INT").await;
    bench.assert_creates(&reply(Some("JSON"), r#"{"properties": {"a": {"type": "string"}}}"#), "a STRING").await;
    bench.assert_refuses(&reply(Some("XSD"), "<a/>"), "Its schemaType is XSD").await;

    bench.evolve("t", &reply(None, &avro(&["a"]))).await;
    assert_eq!(bench.evolve("t", &reply(None, &avro(&["a", "b"]))).await, ["ADD COLUMN b BIGINT"]);
}

#[tokio::test]
async fn a_document_that_looks_like_a_schema_is_never_read_as_rows() {
    let bench = Bench::new();
    let on_one_line = r#"{"title": "T", "properties": {"b": {"type": "string"}, "a": {"type": "boolean"}}}"#;
    bench.assert_creates(&bench.file("t.json", on_one_line), "b STRING, a BOOLEAN").await;
    let row = r#"{"schema": "public", "subject": "hello"}"#;
    bench.assert_creates(&bench.file("t.jsonl", row), "schema STRING, subject STRING").await;
    for (name, text, message) in [
        ("t.json", r#"[{"name": "a", "type": "STRING", "mode": "NULLABLE"}]"#.into(), "It looks like a schema"),
        ("t.json", r#"{"fields": [{"name": "a", "type": "string"}]}"#.into(), "It looks like a schema"),
        ("t.jsonl", format!("{on_one_line}\n{on_one_line}"), "It has a schema on its first line"),
        ("t.json", r#"{"error_code": 40401, "message": "Subject not found."}"#.into(), "Subject not found"),
    ] {
        bench.assert_refuses(&bench.file(name, text), message).await;
    }
}

#[tokio::test]
async fn the_properties_of_every_alternative_are_optional_columns() {
    let bench = Bench::new();
    let has = |name: &str, ty: &str| json!({"properties": {name: {"type": ty}}, "required": [name]});
    let (card, iban) = (has("card", "string"), has("iban", "integer"));
    for more in [
        json!({"oneOf": [card, iban]}),
        json!({"anyOf": [card, {"oneOf": [{"$ref": "#/$defs/Iban"}]}]}),
        json!({"allOf": [{"oneOf": [card]}, {"oneOf": [iban]}]}),
        json!({"if": {"required": ["id"]}, "then": card, "else": iban}),
        json!({"dependentSchemas": {"id": card}, "dependencies": {"card": iban, "iban": ["id"]}}),
    ] {
        let mut schema = has("id", "integer");
        schema["$defs"] = json!({"Iban": {"allOf": [{"$ref": "#"}, iban]}});
        schema.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let columns = "id BIGINT NOT NULL, card STRING, iban BIGINT";
        bench.assert_creates(&bench.file("t.json", schema.to_string()), columns).await;
    }
    let data = |schema: &Value| json!({"properties": {"data": schema}});
    for (property, ty) in [
        (json!({"oneOf": [card, iban, {"type": "null"}]}), "STRUCT<card STRING, iban BIGINT>"),
        (json!({"oneOf": [has("n", "integer"), has("n", "number")]}), "STRUCT<n DOUBLE NOT NULL>"),
        (json!({"allOf": [{"oneOf": [card]}, {"oneOf": [iban]}]}), "STRUCT<card STRING, iban BIGINT>"),
        (
            json!({"properties": {"data": {"type": "object"}}, "oneOf": [data(&card), data(&iban)]}),
            "STRUCT<data STRUCT<card STRING, iban BIGINT>>",
        ),
    ] {
        bench.assert_creates(&schema(&bench, json!({"c": property})), &format!("c {ty}")).await;
    }
    let clash = json!({"oneOf": [has("n", "boolean"), has("n", "integer")]});
    bench.assert_refuses(&bench.file("t.json", clash.to_string()), "Column n is a union of several types").await;
}

#[tokio::test]
async fn items_that_agree_make_a_list() {
    let bench = Bench::new();
    let (integer, point) = (json!({"type": "integer"}), json!({"$ref": "#/$defs/Point"}));
    for (property, ty) in [
        (json!({"type": "array", "items": [integer]}), "BIGINT"),
        (json!({"items": [integer, integer], "additionalItems": {"type": "number"}}), "DOUBLE"),
        (json!({"prefixItems": [integer, {"type": "null"}], "items": false}), "BIGINT"),
        (json!({"items": [point, {"properties": {"y": integer}}]}), "STRUCT<x DOUBLE, y BIGINT>"),
    ] {
        bench.assert_creates(&schema(&bench, json!({"c": property})), &format!("c ARRAY<{ty}>")).await;
    }
}
