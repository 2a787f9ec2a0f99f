//! Protobuf messages.

use super::Bench;

fn proto(bench: &Bench, body: &str) -> String {
    bench.file("event.proto", format!("syntax = \"proto3\";\npackage shop;\n{body}"))
}

#[tokio::test]
async fn types_map() {
    let bench = Bench::new();
    let cases = [
        ("bool", "BOOLEAN"),
        ("sint32", "INT"),
        ("uint32", "BIGINT"),
        ("sfixed64", "BIGINT"),
        ("uint64", "DECIMAL(20, 0)"),
        ("float", "FLOAT"),
        ("optional double", "DOUBLE"),
        ("bytes", "BINARY"),
        ("Kind", "STRING"),
        ("repeated string", "ARRAY<STRING>"),
        (".shop.T.Point", "STRUCT<x INT COMMENT 'east of here'>"),
        ("map<int64, Point>", "MAP<BIGINT, STRUCT<x INT COMMENT 'east of here'>>"),
        ("google.protobuf.Timestamp", "TIMESTAMPTZ"),
        ("google.protobuf.Int64Value", "BIGINT"),
        ("google.protobuf.Struct", "STRING"),
        ("google.protobuf.Duration", "STRUCT<seconds BIGINT, nanos INT>"),
    ];
    let fields: String = (1..).zip(cases).map(|(n, (ty, _))| format!("{ty} c{n} = {n};\n")).collect();
    let columns: String = (1..).zip(cases).map(|(n, (_, ty))| format!("c{n} {ty}, ")).collect();
    let body = format!(
        "import \"google/protobuf/timestamp.proto\";\nimport \"validate/validate.proto\";\nenum Kind {{ A = 0; }}
         message T {{
           message Point {{
             // east
             // of here
             int32 x = 1 [(validate.rules).int32.gt = 0];
           }}
           {fields} oneof payment {{ string card = 90; int64 account = 91; }}
         }}"
    );
    bench.assert_creates(&proto(&bench, &body), &format!("{columns}card STRING, account BIGINT")).await;

    let older = "message M { required int32 a = 1; optional group G = 2 { optional bool b = 3; } }";
    bench.assert_creates(&bench.file("older.proto", older), "a INT NOT NULL, g STRUCT<b BOOLEAN>").await;
    bench.assert_creates(&bench.file("newer.proto", "edition = \"2023\";\nmessage M { int32 a = 1; }"), "a INT").await;
}

#[tokio::test]
async fn a_later_revision_evolves_the_table() {
    let bench = Bench::new();
    let first = "message Order { int32 id = 1; string note = 2; Line line = 3; } message Line { string sku = 1; }";
    bench.evolve("orders", &(proto(&bench, first) + " NAMED 'Order'")).await;
    bench.rows("INSERT INTO orders VALUES (1, 'gift', {sku: 'a'})").await;
    bench.rows("ALTER TABLE orders ALTER COLUMN id SET NOT NULL, ALTER COLUMN note SET NOT NULL").await;

    let second = "message Order { int64 id = 1; optional string note = 2; Line line = 3; bool paid = 4; }
                  message Line { string sku = 1; int32 qty = 2; }";
    let expected = [
        "ALTER COLUMN id TYPE BIGINT",
        "ADD COLUMN line.qty INT",
        "ADD COLUMN paid BOOLEAN",
        "ALTER COLUMN note DROP NOT NULL",
    ];
    assert_eq!(bench.evolve("orders", &(proto(&bench, second) + " NAMED 'shop.Order'")).await, expected);
    assert_eq!(bench.rows("SELECT * FROM orders").await, ["1 gift {sku: a, qty: NULL} NULL"]);
}

#[tokio::test]
async fn imports_resolve_beside_the_file_and_above_it() {
    let bench = Bench::new();
    bench.file("api/common/money.proto", "package common; message Money { optional int64 cents = 1; }");
    bench.file("api/shop/v1/kind.proto", "import public \"common/money.proto\"; enum Kind { A = 0; }");
    let order = "import \"kind.proto\"; message Order { optional Kind kind = 1; optional common.Money total = 2; }";
    bench
        .assert_creates(&bench.file("api/shop/v1/order.proto", order), "kind STRING, total STRUCT<cents BIGINT>")
        .await;
}

#[tokio::test]
async fn a_fault_names_the_column_and_the_way_out() {
    let bench = Bench::new();
    for (body, message) in [
        ("message M { repeated M kids = 1; }", "Column kids.element is recursive: M contains itself"),
        ("message M { M next = 1; }", "first give the table that column as a STRING"),
        ("message M { google.protobuf.Empty e = 1; }", "Column e is the message google.protobuf.Empty, which has no"),
        ("message M {}", "The schema has no fields"),
        ("message M { Money m = 1; }", "Column m has the type Money, which is not defined. Import its file"),
        ("import \"a/money.proto\"; message M { Money m = 1; }", "not found: a/money.proto. Put them beside the file"),
        ("message A { int32 a = 1; } message B { int32 b = 1; }", "more than one message (A, B)"),
        ("enum Kind { A = 0; }", "It has no message"),
        ("message M { int32 a = 1 }", "event.proto:3:25"),
    ] {
        bench.assert_refuses(&proto(&bench, body), message).await;
    }
    let misnamed = proto(&bench, "message Order { int32 a = 1; }") + " NAMED 'Ordr'";
    bench.assert_refuses(&misnamed, "no message named 'Ordr', only Order. Did you mean Order?").await;

    bench.rows("CREATE TABLE tree (id INT, next STRING)").await;
    assert_eq!(bench.evolve("tree", &proto(&bench, "message M { int32 id = 1; M next = 2; }")).await, [""; 0]);
}

#[tokio::test]
async fn the_limits_cover_imports() {
    let bench = Bench::new();
    let chain = |fields: &str, length: usize| {
        let messages: String = (0..length)
            .map(|n| format!("message M{n} {{ {} }}", fields.replace('N', &format!("M{}", n + 1))))
            .collect();
        bench.file("chain.proto", format!("syntax = \"proto3\"; {messages} message M{length} {{ int32 a = 1; }}"));
        proto(&bench, "import \"chain.proto\"; message T { M0 a = 1; }")
    };
    bench.assert_refuses(&chain("N a = 1; N b = 2;", 60), "more than 100000 fields").await;
    bench.assert_refuses(&chain("N a = 1;", 100), "more than 100 levels").await;
    assert_eq!(bench.evolve("deep", &chain("N a = 1;", 99)).await.len(), 1);

    bench.file("nested.proto", "message M {".repeat(200_000));
    bench.assert_refuses(&proto(&bench, "import \"nested.proto\";"), "nest").await;
    bench.file("big.proto", " ".repeat((64 << 20) + 1));
    bench.assert_refuses(&proto(&bench, "import \"big.proto\";"), "larger than 64 MiB").await;
    for n in 0..1_000 {
        bench.file(&format!("f{n}.proto"), format!("import \"f{}.proto\";", n + 1));
    }
    bench.assert_refuses(&proto(&bench, "import \"f0.proto\";"), "more than 1000 files").await;
}

#[tokio::test]
async fn a_recursive_column_is_named_by_its_outermost_path_and_can_be_text_at_any_depth() {
    let bench = Bench::new();
    let messages = "message Val { string s = 1; List l = 2; } message List { repeated Val items = 1; }
                    message Tag { Val value = 1; } message Log { Val body = 1; Tag tag = 2; }";
    let target = proto(&bench, messages) + " NAMED 'Log'";
    bench.assert_refuses(&target, "Column body is recursive").await;
    bench.assert_refuses(&target, "Column tag.value is recursive").await;
    for body in ["STRING", "STRUCT<s STRING, l STRING>", "STRUCT<s STRING, l STRUCT<items ARRAY<STRING>>>"] {
        bench.rows(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (body {body}, tag STRING)")).await;
        assert_eq!(bench.evolve("t", &target).await, [""; 0]);
    }
}

#[tokio::test]
async fn an_edition_loads_in_any_layout() {
    let bench = Bench::new();
    for text in [
        r#"edition = "2023"; message Ev { int64 n = 1; }"#,
        r#"/* edition = 1; */ edition="2023";message Ev { reserved old_name, other; reserved 5 to max; int64 n = 1; }"#,
        "// It's new.\n  edition = '2024';\nimport option 'x.proto';\nexport message Ev { int64 n = 1 [default = -1]; }",
        r#"syntax = "proto3"; message Ev { reserved "a\x62"; reserved old_name; int64 n = 1; }"#,
    ] {
        bench.assert_creates(&bench.file("ev.proto", text), "n BIGINT").await;
    }
}
