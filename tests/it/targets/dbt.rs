//! dbt's property files.

use super::Bench;

fn model(bench: &Bench, settings: &str, columns: &str) -> String {
    let other = "{name: other, columns: [{name: x}]}";
    bench.file("schema.yml", format!("version: 2\nmodels:\n- {other}\n- {{name: t, {settings} columns: [{columns}]}}"))
}

const ENFORCED: &str = "config: {contract: {enforced: true}},";

#[tokio::test]
async fn a_later_revision_evolves_the_table() {
    let bench = Bench::new();
    let id = "{name: id, data_type: int, description: The key., constraints: [{type: primary_key}]}";
    let first = format!(
        "{id}, {{name: total, data_type: 'numeric(9,2)', constraints: [{{type: not_null}}]}},
         {{name: at, data_type: timestamp_tz, description: '{{{{ doc(\"at\") }}}}', data_tests: [not_null]}},
         {{name: address.city, data_type: character varying(20)}}"
    );
    let columns = "id BIGINT NOT NULL COMMENT 'The key.', total DECIMAL(9, 2) NOT NULL, at TIMESTAMPTZ, \
                   address STRUCT<city STRING>, PRIMARY KEY (id)";
    bench.assert_creates(&model(&bench, ENFORCED, &first), columns).await;

    bench.evolve("t", &model(&bench, ENFORCED, &first)).await;
    let second = first.replace("(9,2)", "(12,2)") + ", {name: address.zip, data_type: text}";
    let expected = ["ALTER COLUMN total TYPE DECIMAL(12, 2)", "ADD COLUMN address.zip STRING"];
    assert_eq!(bench.evolve("t", &model(&bench, ENFORCED, &second)).await, expected);
}

#[tokio::test]
async fn only_an_enforced_contract_speaks_of_what_it_leaves_out() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE t (id BIGINT NOT NULL, note STRING, other INT, s STRUCT<a INT>)").await;
    let columns = "{name: id, data_type: bigint}, {name: note, description: Free text.}, {name: s, data_type: record}";
    assert_eq!(bench.evolve("t", &model(&bench, "", columns)).await, ["ALTER COLUMN note COMMENT 'Free text.'"]);
    let enforced = model(&bench, ENFORCED, columns) + " ALLOW (drop_column)";
    assert_eq!(bench.evolve("t", &enforced).await, ["DROP COLUMN other", "ALTER COLUMN id DROP NOT NULL"]);
}

#[tokio::test]
async fn the_latest_version_or_a_sources_table_is_taken() {
    let bench = Bench::new();
    let versions = "versions: [{v: 1}, {v: 2, columns: [{include: all, exclude: [b]}, {name: c, data_type: date}]}],";
    let columns = "{name: a, data_type: int}, {name: b, data_type: int}";
    bench.assert_creates(&model(&bench, versions, columns), "a BIGINT, c DATE").await;
    bench
        .assert_creates(&model(&bench, &format!("latest_version: 1, {versions}"), columns), "a BIGINT, b BIGINT")
        .await;
    let source =
        bench.file("sources.yml", format!("sources: [{{name: raw, tables: [{{name: u, columns: [{columns}]}}]}}]"));
    bench.assert_creates(&format!("{source} NAMED 'raw.u'"), "a BIGINT, b BIGINT").await;
}

#[tokio::test]
async fn a_fault_names_the_column_and_the_way_out() {
    let bench = Bench::new();
    for (columns, message) in [
        ("{name: a}", "Column a is new to the table, but has no data_type. Give it one"),
        ("{name: a, data_type: interval}", "Column a has the type interval, which no Iceberg type holds"),
        ("{name: a, data_type: int}, {name: a, data_type: int}", "Column a appears twice"),
        ("{name: a, data_type: RECORD}", "Column a is a struct without fields. List each as a column"),
        ("", "The schema has no fields"),
    ] {
        bench.assert_refuses(&(model(&bench, "", columns) + " NAMED 't'"), message).await;
    }
    bench.assert_refuses(&model(&bench, "", ""), "more than one model (other, t)").await;
}

#[tokio::test]
async fn a_number_whose_size_depends_on_the_warehouse_gets_64_bits_and_leaves_others_alone() {
    let bench = Bench::new();
    let columns = "{name: a, data_type: integer}, {name: b, data_type: REAL}, {name: c, data_type: float},
                   {name: d, data_type: 'array<smallint>'}, {name: e, data_type: int4}";
    let target = model(&bench, ENFORCED, columns);
    bench.assert_creates(&target, "a BIGINT, b DOUBLE, c DOUBLE, d ARRAY<BIGINT>, e INT").await;
    for types in ["a INT, b FLOAT, c FLOAT, d ARRAY<INT>", "a DECIMAL(38, 0), b DOUBLE, c DOUBLE, d ARRAY<BIGINT>"] {
        bench.rows(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({types}, e INT)")).await;
        assert_eq!(bench.evolve("t", &target).await, [""; 0]);
    }
}
